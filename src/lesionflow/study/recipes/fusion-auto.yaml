# Pixels in; outline, probability and heatmap out. fusion on the outlines of a trained segmenter.
mask: zoom-net
transform:
  close: {method: crop, scale: 1.25, size: 112, outline: true}
  whole: {method: whole, size: 168, outline: true}
extract:
  close: {method: patch-tokens, name: vit_small_patch14_dinov2.lvd142m, views: [close]}
  whole: {method: patch-tokens, name: vit_small_patch14_dinov2.lvd142m, views: [whole]}
select: [pool-patches]
train:
  model: {method: late-fusion, votes: {whole-peak: 2}}
