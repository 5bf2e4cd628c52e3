//! The value of a piece of mathematics: an expression, a tuple, an interval, a set or a relation.
//!
//! An expression is evaluated at three fixed values of its variables. Two expressions that agree at all three are
//! treated as equal.

use num_complex::Complex64;

/// An expression's value at each of the three sample points, which are fixed choices of values for its variables.
pub type Samples = [Complex64; 3];

/// An evaluated piece of mathematics.
#[derive(Clone)]
pub enum Value {
    Scalar(Samples),
    /// A tuple, an interval or a matrix, with its opening and closing brackets. The order of its members matters.
    Ordered([char; 2], Vec<Value>),
    /// A set, or a list of solutions.
    Set(Vec<Value>),
    Union(Vec<Value>),
    Equation {
        left: Samples,
        right: Box<Value>,
        /// Whether the left side is a single variable or function.
        is_solved: bool,
    },
    /// Inequalities, each as an expression and how it compares with zero: `>`, `≥` or `≠`.
    Inequalities(Vec<(Samples, char)>),
}

impl Value {
    /// The members of a set. Any other value is its own only member.
    pub fn members(self) -> Vec<Self> {
        if let Self::Set(members) = self { members } else { vec![self] }
    }

    pub fn equals(&self, other: &Self) -> bool {
        use Value::*;
        match (self, other) {
            (Scalar(a), Scalar(b)) => are_near(a, b),
            (Ordered(marks, a), Ordered(other_marks, b)) => {
                marks == other_marks && a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.equals(b))
            }
            (Set(a), Set(b)) | (Union(a), Union(b)) => same_members(a, b, Self::equals),
            (Equation { left: a, right: a_right, .. }, Equation { left: b, right: b_right, .. }) => {
                match (&**a_right, &**b_right) {
                    (Scalar(a_right), Scalar(b_right)) => {
                        ratio(&difference(a, a_right), &difference(b, b_right)).is_some()
                    }
                    _ => are_near(a, b) && a_right.equals(b_right),
                }
            }
            (Equation { right, .. }, value) | (value, Equation { right, .. }) => right.equals(value),
            (Inequalities(a), Inequalities(b)) => same_members(a, b, |(a, sign), (b, other_sign)| {
                sign == other_sign && ratio(a, b).is_some_and(|ratio| ratio.re > 0.0 || *sign == '≠')
            }),
            (Set(members), value) | (value, Set(members)) => members.iter().all(|member| member.equals(value)),
            _ => false,
        }
    }
}

/// Whether every member of each list has a match in the other list.
fn same_members<T>(first: &[T], second: &[T], is_like: impl Fn(&T, &T) -> bool) -> bool {
    let covers = |list: &[T], other: &[T]| list.iter().all(|a| other.iter().any(|b| is_like(a, b)));
    covers(first, second) && covers(second, first)
}

/// Whether two expressions are equal at every sample point, allowing for rounding error.
pub fn are_near(first: &Samples, second: &Samples) -> bool {
    // An `f64` holds whole numbers below 2^53 exactly, so two such numbers get no margin for rounding error.
    let is_exact = |x: &Complex64| x.im == 0.0 && x.re.fract() == 0.0 && x.re.abs() < 9e15;
    let margin = |a, b| if is_exact(a) && is_exact(b) { 0.0 } else { 1e-12 * a.norm().max(b.norm()) };
    first.iter().zip(second).all(|(a, b)| (a - b).norm() <= margin(a, b))
}

pub fn difference(first: &Samples, second: &Samples) -> Samples {
    std::array::from_fn(|point| first[point] - second[point])
}

/// The non-zero constant `c` for which `first = c * second`, if there is one.
fn ratio(first: &Samples, second: &Samples) -> Option<Complex64> {
    let ratio = first[0] / second[0];
    let is_constant = first.iter().zip(second).all(|(a, b)| (a - ratio * b).norm() <= 1e-9 * a.norm());
    (ratio.is_finite() && ratio.norm() > 0.0 && is_constant).then_some(ratio)
}
