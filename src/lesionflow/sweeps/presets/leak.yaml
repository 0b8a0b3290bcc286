# The cost of a leak: three papers' flawed protocols, each beside ours.
grid:
  flaw:
    augment-then-split:
      recipe: bandelet-vgg
      transform.bands.size: 128
      transform.bands.then.0.size: 64
      train.model.blocks: 1
    image-splits:
      recipe: wavelet-cnn
      augment: []
      transform.image.size: 48
    empty-masks:
      recipe: deep-stack
      merge.task: three-class
      mask: zoom-net
      transform.masked.size: 128
  protocol: {ours: {}, leaky: {}}
full:
  grid:
    flaw:
      augment-then-split: {recipe: bandelet-vgg-paper}
      image-splits: {recipe: wavelet-cnn-paper}
      empty-masks: {recipe: deep-stack, merge.task: three-class, mask: zoom-net}
