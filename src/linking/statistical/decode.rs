//! Decoding and symmetrisation: turns the posteriors of the two directions into links.

use std::collections::BTreeSet;

use super::model::Workspace;
use crate::aligners::config::Symmetrize;

/// Two words are linked if the geometric mean of their two posteriors is above this.
const THRESHOLD: f32 = 0.4;
/// The posterior that an unlinked word needs, in its own direction alone, to share its neighbour's link.
const ONE_SIDED: f32 = 0.7;

type Cells = BTreeSet<[usize; 2]>;

/// Links each word of `side` to the word with its highest posterior, unless NULL has a higher one.
fn choices(workspace: &Workspace, side: usize) -> Cells {
    let (trellis, others, mut chosen) =
        (&workspace.trellises[side], workspace.lengths()[1 - side], Cells::new());
    for (step, &null) in trellis.null.iter().enumerate() {
        let posteriors = trellis.posteriors[step * trellis.width + 1..][..others].iter().enumerate();
        if let Some((other, _)) =
            posteriors.max_by(|a, b| a.1.total_cmp(b.1)).filter(|&(_, &best)| best > null)
        {
            chosen.insert(if side == 0 { [step, other] } else { [other, step] });
        }
    }
    chosen
}

/// The grow-diag-final-and heuristic of Koehn, Och and Marcu. It starts from the intersection, adds neighbouring
/// links from the union that cover a new word, and finally adds any link of the union between two unlinked words.
fn grow_diagonally(forward: &Cells, reverse: &Cells, lengths: [usize; 2]) -> Cells {
    let (mut links, mut is_linked) = (forward & reverse, lengths.map(|length| vec![false; length]));
    for &[row, column] in &links {
        (is_linked[0][row], is_linked[1][column]) = (true, true);
    }
    let mut has_grown = true;
    while std::mem::take(&mut has_grown) {
        for &[row, column] in forward.symmetric_difference(reverse) {
            let mut near = links.range([row.saturating_sub(1), 0]..[row + 2, 0]);
            if !(is_linked[0][row] && is_linked[1][column]) && near.any(|link| link[1].abs_diff(column) <= 1)
            {
                links.insert([row, column]);
                (is_linked[0][row], is_linked[1][column], has_grown) = (true, true, true);
            }
        }
    }
    for &[row, column] in forward.iter().chain(reverse) {
        if !is_linked[0][row] && !is_linked[1][column] {
            links.insert([row, column]);
            (is_linked[0][row], is_linked[1][column]) = (true, true);
        }
    }
    links
}

/// The links under `method`. In the forward direction, each word of the side `target` has at most one link.
pub fn symmetrized(workspace: &Workspace, method: Symmetrize, target: usize) -> Vec<[usize; 2]> {
    let (forward, reverse) = (choices(workspace, target), choices(workspace, 1 - target));
    Vec::from_iter(match method {
        Symmetrize::Forward => forward,
        Symmetrize::Reverse => reverse,
        Symmetrize::Intersect => &forward & &reverse,
        Symmetrize::Union => &forward | &reverse,
        Symmetrize::GrowDiagFinalAnd => grow_diagonally(&forward, &reverse, workspace.lengths()),
    })
}

/// The links that both directions agree on.
pub fn agreed(workspace: &Workspace) -> Vec<[usize; 2]> {
    let mut links = Vec::new();
    workspace.for_each_cell(THRESHOLD * THRESHOLD, |cell, _| links.push(cell));
    links
}

/// The agreed links, extended to unlinked neighbours that are confident of the same word. This recovers
/// one-to-many links, which the direction with the single word cannot express.
pub fn one_to_several(workspace: &Workspace) -> Vec<[usize; 2]> {
    let mut links = agreed(workspace);
    let mut is_linked = workspace.lengths().map(|length| vec![false; length]);
    for &[row, column] in &links {
        (is_linked[0][row], is_linked[1][column]) = (true, true);
    }
    for index in 0..links.len() {
        for side in 0..2 {
            for neighbour in [links[index][side].wrapping_sub(1), links[index][side] + 1] {
                let mut cell = links[index];
                cell[side] = neighbour;
                if is_linked[side].get(neighbour) == Some(&false)
                    && workspace.posteriors(cell)[side] > ONE_SIDED
                {
                    is_linked[side][neighbour] = true;
                    links.push(cell);
                }
            }
        }
    }
    links
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growing_takes_neighbours_of_new_words_and_then_lone_pairs() {
        let forward = Cells::from([[0, 0], [0, 1], [4, 4], [0, 3]]);
        let reverse = Cells::from([[0, 0], [1, 2], [3, 0]]);
        assert_eq!(
            grow_diagonally(&forward, &reverse, [5, 5]),
            Cells::from([[0, 0], [0, 1], [1, 2], [0, 3], [4, 4]])
        );
    }
}
