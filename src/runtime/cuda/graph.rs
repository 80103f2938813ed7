//! The order of work on streams, as the edges of a graph.

use crate::runtime::driver::{Address, Grid, Handle, Node};

/// A call of the driver that may be made later.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Work {
    Launch { stream: Handle, kernel: Handle, grid: Grid, arguments: Vec<u64> },
    Wait { stream: Handle, other: Handle },
    Zero { stream: Handle, to: Address, bytes: usize },
}

/// The launches as a graph for the stream `origin`, with the kernels that are `loaded`.
///
/// `None` unless all the work is launches and waits, and any other stream starts by waiting for the
/// origin, which waits for it in the end. Such a stream must have no earlier work that matters.
pub fn nodes<'a>(
    work: &'a [Work],
    origin: Handle,
    loaded: &dyn Fn(Handle) -> Option<Handle>,
) -> Option<Vec<Node<'a>>> {
    let mut nodes: Vec<Node> = Vec::new();
    // For each stream, the nodes that its next one follows.
    let mut streams: Vec<(Handle, Vec<usize>)> = vec![(origin, Vec::new())];
    let place =
        |streams: &[(Handle, _)], stream| streams.iter().position(|(known, _)| *known == stream);
    for work in work {
        match *work {
            Work::Launch { stream, kernel, grid, ref arguments } => {
                let place = place(&streams, stream)?;
                let after = std::mem::replace(&mut streams[place].1, vec![nodes.len()]);
                nodes.push(Node { kernel: loaded(kernel)?, grid, arguments, after });
            }
            Work::Wait { stream, other } => {
                let mut last = streams[place(&streams, other)?].1.clone();
                if let Some(own) = place(&streams, stream) {
                    last.extend(streams.remove(own).1);
                }
                last.sort_unstable();
                last.dedup();
                let is_implied =
                    |&node: &usize| last.iter().any(|&later| follows(&nodes, later, node));
                let needed = last.iter().copied().filter(|node| !is_implied(node)).collect();
                streams.push((stream, needed));
            }
            Work::Zero { .. } => return None,
        }
    }
    let ends = &streams[place(&streams, origin)?].1;
    let is_joined = |node: usize| ends.iter().any(|&end| end == node || follows(&nodes, end, node));
    let is_whole = streams.iter().flat_map(|(_, last)| last).all(|&node| is_joined(node));
    (is_whole && nodes.len() > 1).then_some(nodes)
}

/// Whether a path of edges leads from the node `earlier` to `later`.
fn follows(nodes: &[Node], later: usize, earlier: usize) -> bool {
    let mut is_reached = vec![false; later + 1];
    for node in earlier + 1..=later {
        is_reached[node] =
            nodes[node].after.iter().any(|&before| before == earlier || is_reached[before]);
    }
    is_reached[later]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn launch(stream: usize) -> Work {
        Work::Launch {
            stream: Handle(stream),
            kernel: Handle(0),
            grid: Grid::new(1, 1),
            arguments: vec![],
        }
    }

    fn wait(stream: usize, other: usize) -> Work {
        Work::Wait { stream: Handle(stream), other: Handle(other) }
    }

    fn edges(work: &[Work]) -> Option<Vec<Vec<usize>>> {
        Some(nodes(work, Handle(0), &Some)?.into_iter().map(|node| node.after).collect())
    }

    #[test]
    fn two_hops_with_halos_fork_and_join() {
        let hop = [wait(1, 0), launch(1), launch(0), launch(1), wait(0, 1)];
        let expected = [vec![], vec![], vec![0], vec![1, 2], vec![1, 2], vec![3], vec![4, 5]];
        assert_eq!(edges(&[&hop[..], &hop, &[launch(0)]].concat()).unwrap(), expected);
    }

    #[test]
    fn work_on_a_stream_that_is_not_forked_or_not_joined_is_no_graph() {
        assert!(edges(&[launch(0), launch(1), wait(0, 1)]).is_none());
        assert!(edges(&[launch(0), wait(1, 0), launch(1), launch(0)]).is_none());
        assert!(edges(&[launch(0), wait(0, 1), launch(0)]).is_none());
    }
}
