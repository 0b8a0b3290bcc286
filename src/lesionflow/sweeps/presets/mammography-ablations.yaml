# fuzzy-rsnet without each of its parts in turn, and at four depths.
recipe: fuzzy-rsnet
grid:
  variant:
    whole: {}
    no-denoising:
      mask.then.0: {method: speckle, sigma: 0}
      transform.image.then.0: {method: speckle, sigma: 0}
      transform.segment.then: []
    no-segmentation: {mask: none}
    no-augmentation: {augment: []}
    no-features: {extract: {}}
    depth-2: {train.model.depth: 2}
    depth-4: {train.model.depth: 4}
    depth-6: {train.model.depth: 6}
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
