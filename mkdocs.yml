site_name: logitkit
site_description: Logistic regression of every kind, as a Python library and a command
strict: true
use_directory_urls: false # so that the site opens from a folder
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

theme:
  name: material
  font: false # no request leaves the page
  palette:
    primary: blue grey
    accent: deep orange
  features: [content.code.copy, navigation.footer, navigation.sections]
extra_css: [assets/manual.css]
hooks: [tools/site_hooks.py]

markdown_extensions:
  - pymdownx.arithmatex:
      generic: true
  - pymdownx.highlight
  - pymdownx.superfences
  - attr_list
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [tools/docstrings.py]
            docstring_style: null
            filters: ["!^_", "!^(set_callbacks|get_metadata_routing|ranking)$"]
            inherited_members: true
            line_length: 100
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Your first model: index.md
  - Guides:
      - A paper's table: tables.md
      - Effects and tests: inference.md
      - A prediction model: prediction.md
      - Matched sets: matched.md
      - Multilevel models: multilevel.md
      - Surveys: surveys.md
      - A scorecard: scorecards.md
      - In place of scikit-learn: estimators.md
      - From R or statsmodels: migrating.md
      - Large data: large-data.md
      - How it learns: tutorial.md
  - Topics:
      - Fits and findings: fit.md
      - The command: command.md
      - Data: data.md
      - Formulas: formulas.md
      - Penalties: penalties.md
      - Separation: separation.md
      - Evaluation: evaluation.md
      - Pictures: pictures.md
      - Deployment: deployment.md
      - The model file: model-format.md
      - Methods: methods.md
  - Reference:
      - reference/functions.md
      - reference/models.md
      - reference/results.md
      - reference/classes.md
      - reference/plot.md
  - The project:
      - Benchmarks: benchmarks.md
      - Architecture: architecture.md
