site_name: evalkit
site_dir: build/manual
use_directory_urls: false
strict: true
exclude_docs: "*.py*"
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
theme:
  name: mkdocs
  highlightjs: false
markdown_extensions:
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_labels: false
            members_order: source
            separate_signature: true
            filters: ["!^_"]
nav:
  - Home: index.md
  - Concepts: concepts.md
  - Guides:
      - guides/compare.md
      - guides/encoder.md
      - guides/score-files.md
      - guides/decisions.md
      - guides/robustness.md
      - guides/forensic.md
      - guides/verify.md
      - guides/plugin.md
  - Reference:
      - reference/commands.md
      - reference/protocols.md
      - reference/files.md
      - reference/audio.md
      - reference/systems.md
      - reference/keys.md
      - reference/components.md
      - reference/encoders.md
      - reference/degradations.md
      - reference/metrics.md
      - reference/methods.md
      - reference/evidence.md
      - reference/reports.md
      - reference/running.md
      - reference/contract.md
      - reference/python.md
      - reference/api.md
      - reference/results.md
      - reference/performance.md
      - reference/architecture.md
