# A plain fine-tuned ResNet18 on the whole image: the usual baseline.
mask: none
augment:
  - {method: vary, copies: 1, flip: true, rotation: 15, shift: 0.1, zoom: 0.1, brightness: 0.2}
transform:
  image: {method: whole, size: 128}
train:
  model: {method: transfer, name: resnet18.a1_in1k, view: image, epochs: 5, learning_rate: 0.0005}
