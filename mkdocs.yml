site_name: nbreplay
strict: true
use_directory_urls: false

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - attr_list
  - mkdocs-click
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options:
              warn_unknown_params: false
              warn_missing_types: false
            separate_signature: true
            heading_level: 3
            show_bases: false
            show_root_heading: true
            show_source: false
            merge_init_into_class: true

nav:
  - index.md
  - first-log.md
  - concepts.md
  - notebooks.md
  - How to:
      - how-to/log-propensities.md
      - how-to/act-on-warnings.md
      - how-to/judge-my-model.md
      - how-to/tune-a-learner.md
      - how-to/carousel.md
      - how-to/large-catalogue.md
      - how-to/prices.md
      - how-to/route-language-models.md
      - how-to/watch-a-launch.md
      - how-to/gate-ci.md
      - switching.md
  - Logs:
      - logs.md
      - files.md
      - importing.md
      - vowpal-wabbit.md
      - text.md
      - sparse.md
      - inspect.md
      - simulating.md
  - Policies:
      - which-policy.md
      - policies.md
      - writing-a-policy.md
      - decisions.md
      - training.md
      - sweeps.md
      - tradeoffs.md
      - bench.md
  - Estimates:
      - results.md
      - estimators.md
      - completed-replay.md
      - metrics.md
      - rankings.md
      - catalogues.md
      - loggers.md
      - continuous.md
  - Decisions:
      - advice.md
      - reports.md
      - sql.md
      - gate.md
  - Production:
      - learning.md
      - serving.md
      - planning.md
      - monitoring.md
      - scale.md
  - Language models:
      - routing.md
      - prompts.md
      - judges.md
      - preferences.md
  - Reference:
      - reference/command-line.md
      - python.md
      - reference/python.md
      - outputs.md
      - limits.md
      - benchmarks.md
      - architecture.md
