# A small network with wavelet pooling, on the whole image after wavelet denoising.
mask: none
augment:
  - {method: vary, copies: 3, flip: true, rotation: 15, shift: 0.1, zoom: 0.1}
transform:
  image:
    method: whole
    size: 128
    pad: true
    then: [{method: speckle, sigma: 0}, denoise]
train:
  model: {method: wavelet-cnn, view: image, epochs: 20}
validate:
  paper: [transform.image.size=224, train.model.epochs=100]
