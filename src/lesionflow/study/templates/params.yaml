format: 1

# `lesionflow add` writes each source here.
sources: {}

merge:
  task: benign-malignant
  splits:
    test_fraction: 0.2
    folds: 5
    seed: 0

report:
  title: Lesion classification study

# `lesionflow run NAME` writes a built-in recipe here. Copy and rename one to make your own.
recipes: {}
