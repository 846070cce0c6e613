site_name: outboard
strict: true
use_directory_urls: false  # so that site/index.html works without a server
hooks: [tools/site_files.py]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # GitHub's anchors

nav:
  - Home: README.md
  - Tutorials:
      - docs/tutorials/potential.md
      - docs/tutorials/water.md
      - docs/tutorials/monochromator.md
      - docs/tutorials/pion.md
      - docs/gallery.md
  - Kernels:
      - docs/language.md
      - docs/numpy.md
      - docs/patterns.md
      - docs/linalg.md
      - docs/porting.md
  - Running:
      - docs/devices.md
      - docs/ranks.md
      - docs/profiling.md
      - docs/cache.md
  - Quantum Monte Carlo:
      - docs/qmc.md
      - docs/qmc-solids.md
      - docs/qmc-method.md
      - docs/qmc-bench.md
  - Neutrons:
      - docs/neutron.md
      - docs/neutron-view.md
      - docs/neutron-nexus.md
      - docs/neutron-components.md
      - docs/neutron-translation.md
      - docs/neutron-examples.md
      - docs/neutron-speed.md
  - Lattice QCD:
      - docs/lattice.md
      - docs/lattice-measurements.md
      - docs/lattice-solvers.md
  - Offload diagnostics:
      - docs/diagnostics.md
      - docs/troubleshooting.md
      - docs/compilers.md
  - Reference:
      - docs/api.md
      - docs/performance.md
      - CHANGELOG.md
  - Development:
      - CONTRIBUTING.md
      - docs/architecture.md
