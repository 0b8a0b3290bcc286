# VGG16 transferred to four bandelet channels of the whole image, after image SMOTE.
mask: none
augment:
  - image-smote
  - {method: vary, total: 1024, flip: true, rotation: 15, height: 0.1, brightness: 0.2}
transform:
  bands:
    method: whole
    size: 512
    then: [{method: bandelet, size: 128}]
train:
  model: {method: transfer, name: vgg16.tv_in1k, view: bands, standardise: true, blocks: 3, epochs: 4}
validate:
  paper: [augment.1.total=2048, transform.bands.then.0.size=224]
