# Frozen DINOv2 and ConvNeXt features at two scales, with shape and contrast, in equal votes.
mask: given
transform:
  close: {method: crop, scale: 1.25, size: 112}
  wide: {method: crop, scale: 2.0, size: 112}
  close96: {method: crop, scale: 1.25, size: 96}
  wide96: {method: crop, scale: 2.0, size: 96}
extract:
  dinov2: {method: backbone, name: vit_small_patch14_dinov2.lvd142m, views: [close, wide]}
  convnext: {method: backbone, name: convnext_tiny.fb_in22k, views: [close96, wide96]}
  shape: shape-contrast
train:
  model: late-fusion
