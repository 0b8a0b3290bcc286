# lesionflow pipeline, format 2. Sources and recipes are set in params.yaml.
# Stages after merge name images by content hash, so they need not depend on work/ingest.
stages:
  stamp:
    desc: Hash the installed code and the linked data that each stage uses
    cmd: python -m lesionflow.stages.stamp
    always_changed: true
    outs:
      - work/stamps:
          cache: false

  ingest:
    foreach: ${sources}
    do:
      cmd: python -m lesionflow.stages.ingest ${key}
      deps:
        - work/stamps/ingest@${key}.json
      params:
        - sources.${key}
      outs:
        - work/ingest/${key}

  merge:
    cmd: python -m lesionflow.stages.merge
    deps:
      - work/stamps/merge.json
      - work/ingest
      - cohort
    params:
      - sources
      - merge
    outs:
      - work/merge
      - results/cohort.csv
      - results/audit

  mask:
    foreach: ${recipes}
    do:
      cmd: python -m lesionflow.stages.mask ${key}
      deps:
        - work/stamps/mask@${key}.json
        - work/merge/cases.parquet
      params:
        - recipes.${key}.mask
      outs:
        - work/recipes/${key}/mask

  augment:
    foreach: ${recipes}
    do:
      cmd: python -m lesionflow.stages.augment ${key}
      deps:
        - work/stamps/augment@${key}.json
        - work/merge/labels.parquet
        - work/merge/classes.json
        - work/recipes/${key}/mask
      params:
        - recipes.${key}.augment
      outs:
        - work/recipes/${key}/augment

  transform:
    foreach: ${recipes}
    do:
      cmd: python -m lesionflow.stages.transform ${key}
      deps:
        - work/stamps/transform@${key}.json
        - work/recipes/${key}/mask
        - work/recipes/${key}/augment
      params:
        - recipes.${key}.augment
        - recipes.${key}.transform
      outs:
        - work/recipes/${key}/transform

  extract:
    foreach: ${recipes}
    do:
      cmd: python -m lesionflow.stages.extract ${key}
      deps:
        - work/stamps/extract@${key}.json
        - work/recipes/${key}/mask
        - work/recipes/${key}/augment
        - work/recipes/${key}/transform
      params:
        - recipes.${key}.augment
        - recipes.${key}.extract
      outs:
        - work/recipes/${key}/extract

  select:
    foreach: ${recipes}
    do:
      cmd: python -m lesionflow.stages.select ${key}
      deps:
        - work/stamps/select@${key}.json
        - work/merge/labels.parquet
        - work/merge/classes.json
        - work/recipes/${key}/mask
        - work/recipes/${key}/augment
        - work/recipes/${key}/extract
      params:
        - recipes.${key}.select
      outs:
        - work/recipes/${key}/select

  train:
    foreach: ${recipes}
    do:
      cmd: python -m lesionflow.stages.train ${key}
      deps:
        - work/stamps/train@${key}.json
        - work/merge/labels.parquet
        - work/merge/classes.json
        - work/recipes/${key}/mask
        - work/recipes/${key}/augment
        - work/recipes/${key}/transform
        - work/recipes/${key}/extract
        - work/recipes/${key}/select
      params:
        - recipes.${key}.mask
        - recipes.${key}.augment
        - recipes.${key}.transform
        - recipes.${key}.extract
        - recipes.${key}.select
        - recipes.${key}.train
      outs:
        - work/recipes/${key}/train
        - results/${key}/bundle

  validate:
    foreach: ${recipes}
    do:
      cmd: python -m lesionflow.stages.validate ${key}
      deps:
        - work/stamps/validate@${key}.json
        - work/merge/labels.parquet
        - work/merge/classes.json
        - work/merge/findings.json
        - work/recipes/${key}/mask
        - work/recipes/${key}/transform
        - work/recipes/${key}/extract
        - work/recipes/${key}/train
        - results/${key}/bundle
        - work/merge/traits.parquet
      params:
        - recipes.${key}.validate
      outs:
        - work/summaries/${key}.json
        - results/${key}/predictions.csv
        - results/${key}/ineligible.csv
        - results/${key}/figures
        - results/${key}/tables
      metrics:
        - results/${key}/metrics.json:
            cache: false
      plots:
        - results/${key}/roc.png
        - results/${key}/confusion.png
        - results/${key}/curves/roc.csv:
            x: 1 - specificity
            y: sensitivity
        - results/${key}/curves/precision-recall.csv:
            x: recall
            y: precision
        - results/${key}/curves/reliability.csv:
            x: stated probability
            y: observed frequency
        - results/${key}/curves/decision.csv:
            x: threshold probability
            y: net benefit

  explain:
    foreach: ${explain}
    do:
      cmd: python -m lesionflow.stages.explain ${key}
      deps:
        - work/stamps/explain@${key}.json
        - work/merge/cases.parquet
        - work/summaries/${key}.json
        - results/${key}/bundle
        - results/${key}/predictions.csv
      params:
        - explain.${key}
      outs:
        - work/explanations/${key}.json
        - results/${key}/explanations

  report:
    cmd: python -m lesionflow.stages.report
    deps:
      - work/stamps/report.json
      - work/merge/findings.json
      - work/summaries
      - work/merge/cases.parquet
      - work/merge/labels.parquet
      - work/explanations
    params:
      - report
      - merge
    outs:
      # Never restored from the run cache: it counts every configuration scored so far.
      - results/report.html:
          persist: true
      - results/report.files
