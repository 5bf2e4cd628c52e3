//! Converts between units of length, mass, time and volume.

use super::tokens::Token;

/// For each unit: its names, its powers of length, mass and time, and its size in metres, grams and seconds.
const UNITS: [(&str, [i32; 3], f64); 21] = [
    ("mm millimetre millimeter", [1, 0, 0], 1e-3),
    ("cm centimetre centimeter", [1, 0, 0], 1e-2),
    ("m metre meter", [1, 0, 0], 1.0),
    ("km kilometre kilometer", [1, 0, 0], 1e3),
    ("in inch inches", [1, 0, 0], 0.0254),
    ("ft foot feet", [1, 0, 0], 0.3048),
    ("yd yard", [1, 0, 0], 0.9144),
    ("mi mile", [1, 0, 0], 1609.344),
    ("mg milligram", [0, 1, 0], 1e-3),
    ("g gram", [0, 1, 0], 1.0),
    ("kg kilogram kilo", [0, 1, 0], 1e3),
    ("oz ounce", [0, 1, 0], 28.349_523_125),
    ("lb pound", [0, 1, 0], 453.592_37),
    ("ms millisecond", [0, 0, 1], 1e-3),
    ("s sec second", [0, 0, 1], 1.0),
    ("min minute", [0, 0, 1], 60.0),
    ("h hr hour", [0, 0, 1], 3600.0),
    ("day", [0, 0, 1], 86_400.0),
    ("week", [0, 0, 1], 604_800.0),
    ("ml millilitre milliliter", [3, 0, 0], 1e-6),
    ("l litre liter", [3, 0, 0], 1e-3),
];

/// How many of the second unit make one of the first. `None` unless both units are known and have the same dimensions.
pub fn ratio(first: &[Token], second: &[Token]) -> Option<f64> {
    let ((powers, size), (other_powers, other_size)) = (measure(first)?, measure(second)?);
    (powers == other_powers).then(|| if is_near(size, other_size) { 1.0 } else { size / other_size })
}

pub fn is_near(first: f64, second: f64) -> bool {
    (first - second).abs() <= 1e-12 * first.abs().max(second.abs())
}

/// The powers of length, mass and time, and the size, of a compound unit such as "square metres per hour".
fn measure(phrase: &[Token]) -> Option<([i32; 3], f64)> {
    let (mut powers, mut size, mut exponent) = ([0; 3], 1.0, 1);
    for token in phrase {
        let Token::Word(word) = token else { return None };
        exponent *= match word.as_str() {
            "per" => -1,
            word if ["square", "sq"].contains(&word) || word.ends_with('²') => 2,
            word if word == "cubic" || word.ends_with('³') => 3,
            _ => 1,
        };
        if !(-3..=3).contains(&exponent) {
            return None;
        } else if ["per", "square", "sq", "cubic"].contains(&word.as_str()) {
            continue;
        }
        let name = word.trim_end_matches(['²', '³']);
        let is_name = |known: &str| known == name || known.len() > 1 && name.strip_suffix('s') == Some(known);
        let (_, unit_powers, unit_size) = UNITS.iter().find(|(names, ..)| names.split(' ').any(is_name))?;
        powers.iter_mut().zip(unit_powers).for_each(|(power, unit_power)| *power += unit_power * exponent);
        (size, exponent) = (size * unit_size.powi(exponent), 1);
    }
    (powers != [0; 3]).then_some((powers, size))
}
