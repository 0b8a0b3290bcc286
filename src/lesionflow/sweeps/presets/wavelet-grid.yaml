# wavelet-cnn's 108 cells: six kinds of pooling, three of speckle, two depths and three batch sizes.
recipe: wavelet-cnn
grid:
  pooling:
    average: {train.model.pooling: average, transform.image.then: [speckle]}
    max: {train.model.pooling: max, transform.image.then: [speckle]}
    sym2: {train.model.pooling: sym2, transform.image.then: [speckle]}
    sym2-denoised:
      train.model.pooling: sym2
      transform.image.then: [speckle, {method: denoise, wavelet: sym2}]
    sym4-denoised:
      train.model.pooling: sym4
      transform.image.then: [speckle, {method: denoise, wavelet: sym4}]
    sym6-denoised:
      train.model.pooling: sym6
      transform.image.then: [speckle, {method: denoise, wavelet: sym6}]
  transform.image.then.0.sigma: [0, 0.1, 0.2]
  train.model.blocks: [3, 4]
  train.model.batch_size: [8, 16, 32]
set:
  merge.splits.folds: 2
  augment: []
  transform.image.size: 32
  train.model.width: 16
  train.model.epochs: 8
  train.model.patience: null
full:
  recipe: wavelet-cnn-paper
  set: {}
  seeds: 5
