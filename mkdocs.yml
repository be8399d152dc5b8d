site_name: mtdepth
theme:
  name: readthedocs
  highlightjs: false
extra_css: [wrap.css]
use_directory_urls: false
validation:
  absolute_links: warn
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            members_order: source
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - Start:
      - installing.md
      - gpu.md
      - tutorial.md
      - how-it-works.md
      - one-camera.md
      - your-own-camera.md
      - troubleshooting.md
      - glossary.md
  - Use:
      - recipes.md
      - data.md
      - recordings.md
      - calibration-files.md
      - motion.md
      - training.md
      - distilling.md
      - trust.md
      - report.md
      - evaluation.md
      - inference.md
      - live.md
      - deploying.md
      - performance.md
  - Research:
      - method.md
      - reproducing.md
      - lists.md
      - extending.md
  - api.md
