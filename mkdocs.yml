site_name: twingym
theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from the network
exclude_docs: |
  generate.py
  __pycache__/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Home: index.md
  - Tutorial:
      - tutorial/first-check.md
      - tutorial/reading-the-report.md
      - tutorial/your-environment.md
      - tutorial/repair-and-train.md
  - How-to guides:
      - how-to/check-a-twin.md
      - how-to/prompt-a-twin.md
      - how-to/check-a-log.md
      - how-to/check-a-code-twin.md
      - how-to/compare-simulators.md
      - how-to/evaluate.md
      - how-to/audit-a-judge.md
      - how-to/fit-a-twin.md
      - how-to/train.md
      - how-to/compare-methods.md
      - how-to/measure-transfer.md
      - how-to/control-cost.md
      - how-to/resume.md
      - how-to/vllm.md
      - how-to/gpus.md
      - how-to/ray.md
      - how-to/integrations.md
      - how-to/add-a-benchmark.md
      - how-to/add-a-method.md
      - how-to/develop.md
  - Reference:
      - reference/glossary.md
      - reference/conventions.md
      - reference/flags.md
      - reference/api.md
      - reference/environments.md
      - reference/twins.md
      - reference/reference-twins.md
      - reference/agents.md
      - reference/judges.md
      - reference/models.md
      - reference/labels.md
      - reference/replies.md
      - reference/training.md
      - reference/files.md
      - reference/run-folders.md
      - reference/limits.md
      - reference/results.md
  - Benchmarks:
      - reference/benchmarks/index.md
      - reference/benchmarks/alfworld.md
      - reference/benchmarks/iqa.md
      - reference/benchmarks/webshop.md
      - reference/benchmarks/searchqa.md
      - reference/benchmarks/textcraft.md
      - reference/benchmarks/wordle.md
      - reference/benchmarks/maze.md
      - reference/benchmarks/babyai.md
      - reference/benchmarks/toolmath.md
      - reference/benchmarks/toolcall.md
  - Methods:
      - reference/methods/index.md
      - reference/methods/smrc-sd.md
      - reference/methods/mentor.md
      - reference/methods/pilotrl.md
  - Explanation:
      - explanation/informed-and-blind.md
      - explanation/protocols.md
      - explanation/exploits.md
      - explanation/statistics.md
      - explanation/architecture.md
      - explanation/peers.md
