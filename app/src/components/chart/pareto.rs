//! The Pareto front of a set of points, where higher is better on both axes.

/// The points that no other point dominates, from left to right.
pub fn front(points: &[(f64, f64)]) -> Vec<(f64, f64)> {
    let is_dominated =
        |point: &(f64, f64)| points.iter().any(|other| other != point && other.0 >= point.0 && other.1 >= point.1);
    let mut front: Vec<(f64, f64)> = points.iter().copied().filter(|point| !is_dominated(point)).collect();
    front.sort_by(|a, b| a.0.total_cmp(&b.0));
    front.dedup();
    front
}

/// The corners of the region that the front dominates. It is a staircase, because a straight line between two points
/// would suggest that the positions along it are attainable.
pub fn staircase(front: &[(f64, f64)]) -> Vec<(f64, f64)> {
    let lefts = [0.0].into_iter().chain(front.iter().map(|point| point.0));
    let treads = lefts.zip(front).flat_map(|(left, &(x, y))| [(left, y), (x, y)]);
    treads.chain(front.last().map(|last| (last.0, 0.0))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_front_holds_the_undominated_points() {
        let front = front(&[(0.8, 0.2), (0.3, 0.7), (0.3, 0.5), (0.6, 0.2), (0.8, 0.2), (0.1, 0.1)]);
        assert_eq!(front, [(0.3, 0.7), (0.8, 0.2)]);
        assert_eq!(staircase(&front), [(0.0, 0.7), (0.3, 0.7), (0.3, 0.2), (0.8, 0.2), (0.8, 0.0)]);
    }
}
