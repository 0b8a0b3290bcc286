# For mammograms: O-SegNet, texture features, a residual network, fuzzy rules and ShuffleNet.
mask:
  method: o-segnet
  size: 512
  then: [denoise, {method: resize, size: 192}]
  epochs: 20
augment:
  - {method: vary, copies: 2, rotation: 15, shift: 0.1, erase: 0.5}
transform:
  image:
    method: whole
    size: 512
    then: [denoise, {method: resize, size: 64}]
  segment:
    method: crop
    size: 128
    then: [denoise]
extract:
  texture: {method: texture-gradient, view: segment}
train:
  model: {method: fuzzy-rsnet, view: image, epochs: 12}
  resample: class-weights
validate:
  paper: [mask.epochs=120, train.model.epochs=120]
