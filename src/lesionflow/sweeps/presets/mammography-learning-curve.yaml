# fuzzy-rsnet on 60 to 90% of each fold's training groups.
recipe: fuzzy-rsnet
grid:
  train.share: [0.6, 0.7, 0.8, 0.9]
set:
  merge.splits.folds: 2
  mask: {method: o-segnet, size: 256, then: [denoise, {method: resize, size: 96}], epochs: 8}
  augment.0.copies: 1
  transform.image.size: 256
  train.model.epochs: 3
full:
  recipe: fuzzy-rsnet-paper
  set: {}
  repeats: 2
