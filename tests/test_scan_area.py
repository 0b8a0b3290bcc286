import cv2
import numpy as np
import pydicom
import pytest
from pydicom.pixels import apply_color_lut

from lesionflow.datasets.scan_area import crop_to_scan

SCAN = np.s_[60:400, 120:520]


def speckle(height, width, seed=0):
    noise = np.random.default_rng(seed).rayleigh(60, (height, width))
    return cv2.GaussianBlur(noise, (5, 3), 0).clip(0, 200).astype(np.uint8)


def write(image, text, x, y, level=255):
    cv2.putText(image, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.6, level, 1)


def screenshot(background=0, bar=None, bar_rows=np.s_[:60], bar_columns=np.s_[:]):
    screen = np.full((480, 640), background, np.uint8)
    if bar is not None:
        screen[bar_rows, bar_columns] = bar
    screen[SCAN] = speckle(340, 400)
    screen[150:300, 20:36] = np.linspace(255, 0, 150)[:, None]
    write(screen, "DOE, JANE  1961-04-02", 130, 30)
    write(screen, "TIRADS 4C", 250, 440)
    write(screen, "12 MHz", 545, 120)
    return screen


def in_place(image):
    """The result, put back where it came from on a black image."""
    pixels, top, left = crop_to_scan(image)
    canvas = np.zeros_like(image)
    canvas[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels
    return canvas


def jpeg(image):
    return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 75])[1], 0)


def noisy(image):
    noise = np.random.default_rng(1).normal(0, 1.5, image.shape)
    return (image + noise).round().clip(0, 255).astype(np.uint8)


SCREENS = {
    "black": {},
    "video black": {"background": 16},
    "dark grey": {"background": 30},
    "grey bar touching": {"bar": 110},
    "grey bar nearly touching": {"bar": 110, "bar_rows": np.s_[:57]},
    "grey bar below a margin": {"bar": 110, "bar_rows": np.s_[8:45]},
    "dark blue bar touching": {"bar": 15},
    "bar of the tissue's grey": {"bar": 75},
    "bar as wide as the scan": {"bar": 110, "bar_columns": SCAN[1]},
    "name plate": {"bar": 110, "bar_rows": np.s_[5:45], "bar_columns": np.s_[120:380]},
    "name plate touching": {"bar": 110, "bar_columns": np.s_[120:380]},
    "footer touching": {"bar": 110, "bar_rows": np.s_[400:]},
}


@pytest.mark.parametrize("degrade", [np.copy, jpeg, noisy])
@pytest.mark.parametrize("layout", SCREENS.values(), ids=SCREENS)
def test_a_screenshot_keeps_its_scan_and_loses_its_lettering(layout, degrade):
    screen = degrade(screenshot(**layout))
    result = in_place(screen)
    inside = np.s_[68:392, 124:516]
    assert np.array_equal(result[inside], screen[inside])
    result[44:416, 104:536] = 0
    assert not result.any()


@pytest.mark.parametrize("scale", [1, 3])
def test_the_crop_of_a_clean_screenshot_is_exact(scale):
    screen = screenshot().repeat(scale, axis=0).repeat(scale, axis=1)
    pixels, top, left = crop_to_scan(screen)
    assert (top, left, pixels.shape) == (60 * scale, 120 * scale, (340 * scale, 400 * scale))


def test_a_split_screen_keeps_both_halves():
    screen = screenshot()
    screen[60:400, 300:340] = 0
    assert np.array_equal(in_place(screen)[SCAN], screen[SCAN])


def test_text_in_the_corner_of_a_sector_is_blanked_in_a_copy():
    fan = cv2.ellipse(np.zeros((480, 640), np.uint8), (320, 40), (400, 400), 90, -40, 40, 1, -1)
    screen = speckle(480, 640) * fan
    write(screen, "DOE, JANE", 80, 100)
    result = in_place(screen)
    assert not result[80:110, :200].any()
    assert screen[80:110, :200].any()
    assert result.sum() > 0.99 * (screen * fan).sum()


DARK_ANATOMY = {
    "cyst": np.s_[80:200, 100:300],
    "cyst at the edge": np.s_[80:200, :150],
    "shadow": np.s_[100:, 150:250],
    "shadow down one side": np.s_[:, :80],
    "deep tissue": np.s_[180:],
    "fluid from side to side": np.s_[100:220],
}


@pytest.mark.parametrize("dark", DARK_ANATOMY.values(), ids=DARK_ANATOMY)
def test_a_cropped_scan_keeps_its_dark_anatomy(dark):
    scan = speckle(300, 400)
    scan[dark] = 0
    assert np.array_equal(crop_to_scan(scan).pixels, scan)


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (900, 3), (24, 24), (64, 64), (300, 400)])
@pytest.mark.parametrize("level", [0, 16, 128, 255, None])
def test_an_image_without_a_surround_stays_whole(shape, level):
    image = speckle(*shape) if level is None else np.full(shape, level, np.uint8)
    pixels, top, left = crop_to_scan(image)
    assert (top, left) == (0, 0)
    assert np.array_equal(pixels, image)


@pytest.mark.parametrize("fog", [0, 8, 30])
def test_a_film_keeps_the_breast_and_loses_label_and_edge_strip(fog):
    y, x = np.indices((1000, 800))
    depth = (1 - (x / 550) ** 2 - ((y - 550) / 430) ** 2).clip(0)
    film = (fog + 180 * np.sqrt(depth)).astype(np.uint8)
    film[60:170, 470:560] = film[:, 770:] = 250
    result = in_place(film)
    assert np.array_equal(result[depth > 0.02], film[depth > 0.02])
    assert result.max() < 250


def test_no_ddti_image_keeps_its_bottom_strip(real_data):
    files = sorted((real_data / "ddti").glob("*.jpg"))
    assert len(files) == 480
    for file in files:
        image = cv2.imread(str(file), cv2.IMREAD_GRAYSCALE)
        result = in_place(image)
        # One layout has no strip: its scan runs off the right edge and down to the bottom.
        if np.median(image[140:200, 550:]) < 8:
            assert result[321:].max(initial=0) < 64, file.name
        assert np.array_equal(result[100:280, 220:340], image[100:280, 220:340]), file.name


def test_busi_lesions_are_untouched(real_data):
    for file in sorted((real_data / "busi").rglob("malignant*).png"))[::3]:
        image = cv2.imread(str(file), cv2.IMREAD_GRAYSCALE)
        lesion = cv2.imread(str(file.with_stem(f"{file.stem}_mask")), cv2.IMREAD_GRAYSCALE) > 0
        assert (in_place(image) == image)[lesion].mean() >= 0.99, file.name


def test_mias_films_keep_the_breast(real_data):
    files = list((real_data / "mias-sample").rglob("*.pgm"))
    assert files
    for file in files:
        film = cv2.imread(str(file), cv2.IMREAD_GRAYSCALE)
        assert crop_to_scan(film).pixels.size < 0.9 * film.size
        assert in_place(film).sum() > 0.9 * film.sum()


@pytest.mark.parametrize(
    ("name", "banner_rows"),
    [("OBXXXX1A_rle", 56), ("US1_J2KR", 100), ("JPGLosslessP14SV1_1s_1f_8b", 120)],
)
def test_dicom_screenshots_lose_their_banners(real_data, name, banner_rows):
    dataset = pydicom.dcmread(real_data / "dicom" / f"{name}.dcm")
    image = dataset.pixel_array
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        image = (apply_color_lut(image, dataset) >> 8).astype(np.uint8)
    if image.ndim == 3:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    area = crop_to_scan(image)
    assert area.top >= banner_rows
    assert area.pixels.size > 0.25 * image.size
