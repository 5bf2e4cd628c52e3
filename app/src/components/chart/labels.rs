//! Places the points' names so that they stay inside the plot, and cover neither each other nor a marker.

/// A rectangle in pixels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rect {
    pub left: i32,
    pub top: i32,
    pub right: i32,
    pub bottom: i32,
}

/// A label's height, and the mean width of one of its characters, in pixels.
const HEIGHT: i32 = 16;
const CHARACTER_WIDTH: i32 = 8;

/// The space that a marker takes on each side of its centre.
const MARKER: i32 = 9;

/// How far above or below its point a label may be, nearest first.
const OFFSETS: [i32; 12] = [-16, 16, -34, 34, -52, 52, -70, 70, -88, 88, -106, 106];

impl Rect {
    fn overlap(self, other: Self) -> i32 {
        let width = self.right.min(other.right) - self.left.max(other.left);
        width.max(0) * (self.bottom.min(other.bottom) - self.top.max(other.top)).max(0)
    }
}

/// Chooses a rectangle for each label, given its point and its text. `markers` are the centres of all points.
/// A label also keeps off the interval `bars` if it can.
pub fn place(labels: &[((i32, i32), &str)], markers: &[(i32, i32)], bars: &[Rect], area: Rect) -> Vec<Rect> {
    let around =
        |&(x, y): &(i32, i32)| Rect { left: x - MARKER, top: y - MARKER, right: x + MARKER, bottom: y + MARKER };
    let mut taken: Vec<Rect> = markers.iter().map(around).collect();
    for &((x, y), text) in labels {
        let width = CHARACTER_WIDTH * text.chars().count() as i32;
        let candidates = OFFSETS.into_iter().flat_map(|offset| {
            let top = (y + offset - HEIGHT / 2).min(area.bottom - HEIGHT).max(area.top);
            [x + MARKER, x - MARKER - width].map(|left| {
                let left = left.min(area.right - width).max(area.left);
                Rect { left, top, right: left + width, bottom: top + HEIGHT }
            })
        });
        let covered = |place: &Rect, others: &[Rect]| others.iter().map(|other| place.overlap(*other)).sum::<i32>();
        taken.extend(candidates.min_by_key(|place| (covered(place, &taken), covered(place, bars))));
    }
    taken.split_off(markers.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn points_that_pile_up_in_a_corner_all_get_readable_names() {
        let area = Rect { left: 0, top: 0, right: 400, bottom: 300 };
        let markers = [(395, 5), (393, 8), (390, 5), (395, 12)];
        let places = place(&markers.map(|point| (point, "a long name")), &markers, &[], area);
        for (index, place) in places.iter().enumerate() {
            assert_eq!(place.overlap(area), 88 * HEIGHT);
            assert!(places[..index].iter().all(|other| place.overlap(*other) == 0), "{places:?}");
        }
    }
}
