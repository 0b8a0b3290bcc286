format: 1

merge:
  task: benign-malignant
  splits:
    test_fraction: 0.2
    folds: 5
    seed: 0

report:
  title: Lesion classification study

# `lesionflow add PATH` writes a source here, and `lesionflow run NAME` a built-in recipe.
# To make a recipe of your own, copy one and rename it.
sources: {}
recipes: {}
explain: {}
