# bandelet-vgg with plain wavelet bands, and with bandelet thresholds from 10 to 50.
recipe: bandelet-vgg
grid:
  bands:
    wavelet: {transform.bands.then.0.method: wavelet-bands}
    T10: {transform.bands.then.0.threshold: 10}
    T20: {transform.bands.then.0.threshold: 20}
    T30: {transform.bands.then.0.threshold: 30}
    T40: {transform.bands.then.0.threshold: 40}
    T50: {transform.bands.then.0.threshold: 50}
set:
  merge.splits.folds: 2
  augment: [image-smote]
  transform.bands.size: 128
  transform.bands.then: [{method: bandelet, size: 64}]
  train.model.blocks: 1
  train.model.epochs: 2
repeats: 3
full:
  recipe: bandelet-vgg-paper
  set:
    transform.bands.then: [{method: bandelet, size: 224}]
  repeats: 5
