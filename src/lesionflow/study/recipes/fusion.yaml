# Frozen DINOv2 patches of the lesion and the whole image, with shape and contrast, in equal votes.
mask: given
transform:
  close: {method: crop, scale: 1.25, size: 112, outline: true}
  whole: {method: whole, size: 168, outline: true}
extract:
  close: {method: patch-tokens, name: vit_small_patch14_dinov2.lvd142m, views: [close]}
  whole: {method: patch-tokens, name: vit_small_patch14_dinov2.lvd142m, views: [whole]}
  shape: shape-contrast
select: [pool-patches]
train:
  model: late-fusion
