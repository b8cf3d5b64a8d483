# The manual as a site. `.ci/docs` builds it, and `mkdocs serve` shows it. It loads nothing from other hosts.
site_name: rlmem
site_description: Learning models, memory models and reports, for psychologists
site_dir: build/site
use_directory_urls: false # so that the pages also open as files
hooks: [scripts/manual/site_hooks.py]
extra_css: [site.css]
not_in_nav: /data/README.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [navigation.tabs, navigation.footer, toc.integrate, content.code.copy]
  palette:
    primary: blue grey
extra:
  generator: false

markdown_extensions:
  - tables
  - toc: { permalink: true, toc_depth: 3 }
  - pymdownx.highlight: { pygments_lang_class: true }
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [toolkit]
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            members: false
            separate_signature: true
            merge_init_into_class: true
            line_length: 90
            docstring_section_style: list
            extensions: [scripts/manual/docstring_entries.py]
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false

nav:
  - Start:
      - About rlmem: README.md
      - Tutorial: tutorial.md
      - which-analysis.md
      - example-data.md
      - coming-from-r.md
      - limits.md
  - How to:
      - Data:
          - data.md
      - Learning:
          - learning-models.md
          - Comparing and checking: learning-checks.md
          - own-models.md
          - Effects of age and condition: population-models.md
          - Hierarchical fits: hierarchical-models.md
          - trial-learning-rates.md
      - Memory and other outcomes:
          - mixed-models.md
          - The corrected model: corrected-model.md
          - after-fitting.md
          - inference.md
          - memory-measures.md
          - Classical tests: classical-tests.md
          - mediation.md
      - Checking a finding:
          - resampling.md
          - robustness.md
          - Meta-analysis: meta-analysis.md
          - clusters.md
      - Writing up:
          - outputs.md
          - figures.md
          - manuscript.md
          - privacy.md
  - Galleries:
      - Figures: gallery-figures.md
      - Learning models: gallery-models.md
      - examples.md
  - Reference:
      - study-file.md
      - command-line.md
      - formulas.md
      - python.md
      - Functions:
          - reference/tables.md
          - reference/learning.md
          - reference/mixed.md
          - reference/checks.md
          - reference/classical.md
          - reference/studies.md
  - Methods:
      - Learning models: methods-learning.md
      - Learning and memory together: methods-learning-memory.md
      - Mixed models: methods-mixed.md
      - Other analyses: methods-classical.md
      - references.md
  - Validation:
      - Learning models: validation-learning.md
      - Learning and memory together: validation-learning-memory.md
      - Mixed models: validation-mixed.md
      - Other analyses: validation-classical.md
      - Rosenbaum et al. (2022): rosenbaum2022.md
      - jepma2020.md
      - speed.md
  - Project:
      - CONTRIBUTING.md
      - architecture.md
      - CHANGELOG.md
