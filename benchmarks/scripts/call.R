# Runs the set-up in parts.R once. Then, for each line read, times its call and prints the seconds and its value.
suppressMessages(library(commandArgs(trailingOnly = TRUE)[1], character.only = TRUE))
d <- read.csv("frame.csv", stringsAsFactors = TRUE)
parts <- parse("parts.R")
invisible(eval(parts[[1]]))

cat("ready\n")
input <- file("stdin", "r")
while (length(readLines(input, 1))) {
  start <- Sys.time()
  fit <- suppressWarnings(eval(parts[[2]]))
  seconds <- as.numeric(Sys.time() - start, units = "secs")
  cat(seconds, format(as.numeric(eval(parts[[3]])), digits = 17), "\n")
}
