site_name: likely
site_description: Likelihood inference and statistical learning for Python
site_dir: build/site
strict: true
exclude_docs: "*.py"
# It adds the front page, the examples and the API reference, and lists every page.
hooks: [docs/hooks.py]
watch: [README.md, python]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.prune, navigation.tabs, search.highlight]
  palette:
    primary: blue grey

extra_css: [site.css]

markdown_extensions:
  - md_in_html
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
              warn_missing_types: false
              # One item may describe several arguments, as in `offset, exposure: ...`.
              warn_unknown_params: false
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 1
            inherited_members: true
            line_length: 88
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false
