# Fits the problem in the working folder once for each tolerance read from standard input.
# Prints the seconds taken, and writes the intercepts and slopes of each penalty to "coefficients".
arguments <- commandArgs(trailingOnly = TRUE)
method <- arguments[1]
rows <- as.integer(arguments[2])
columns <- as.integer(arguments[3])
l1_ratio <- as.numeric(arguments[4])
X <- matrix(readBin("X", "double", rows * columns), rows)
y <- factor(readBin("y", "double", rows))
penalties <- readBin("penalties", "double", 1000)

if (method == "clm") {
  library(ordinal)
} else {
  suppressMessages(library(glmnet))
  glmnet.control(fdev = 0, devmax = 1)  # never cut the path short
}
lasso <- function(fitter, tolerance, ...) {
  fitter(X, y, family = "binomial", alpha = l1_ratio, lambda = penalties, standardize = FALSE,
         thresh = tolerance, maxit = 1e7, ...)
}
fit <- switch(method,
  clm = function(tolerance) clm(y ~ X, control = list(gradTol = tolerance, relTol = tolerance)),
  glmnet = function(tolerance) lasso(glmnet, tolerance),
  cv.glmnet = function(tolerance) lasso(cv.glmnet, tolerance, foldid = (seq_len(rows) - 1) %% 5 + 1)$glmnet.fit
)

cat("ready\n")
input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  start <- Sys.time()
  model <- suppressWarnings(fit(as.numeric(line)))
  seconds <- as.numeric(Sys.time() - start, units = "secs")
  writeBin(as.vector(coef(model)), "coefficients")
  cat(seconds, "\n")
}
