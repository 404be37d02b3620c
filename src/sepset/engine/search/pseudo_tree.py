"""The pseudo tree of an elimination order, and the search space that mini-buckets give it."""

from itertools import chain

import numpy as np

from sepset.engine.factor_graph import accumulate_offsets
from sepset.engine.kernels.bounds.records import MiniBuckets, OrderedModel
from sepset.engine.kernels.records import NONE
from sepset.engine.kernels.search.records import NODE_DTYPE, TERM_DTYPE, SearchSpace
from sepset.runtime.array_types import Array


class PseudoTree:
    """A variable's parent is the first-eliminated variable of its context, or else the root."""

    def __init__(self, model: OrderedModel) -> None:
        self.model, self.root = model, len(model.sizes)
        self.nodes = nodes = np.zeros(self.root + 1, NODE_DTYPE)
        nodes["size"], nodes["first_state"] = np.append(model.sizes, 1), model.state_offsets
        nodes["is_summed"][: model.summed_count] = True
        self._link_children(self._find_contexts())
        code_count = int(model.state_offsets[-1]) + 1 + len(nodes)
        self._hash_codes = np.random.default_rng(0).integers(2**63, size=(code_count, 2))

    def build_space(self, plan: MiniBuckets, log_values: Array) -> SearchSpace:
        """The search space under the heuristic whose tables are `log_values`."""
        nodes, tables = self.nodes.copy(), plan.tables
        buckets = np.where(tables["bucket"] == NONE, self.root, tables["bucket"])
        order = np.argsort(buckets, kind="stable")
        terms = np.zeros(len(tables), TERM_DTYPE)
        terms["offset"], terms["bucket"] = tables["offset"][order], buckets[order]
        terms["first_axis"] = tables["first_axis"][order]
        terms["axis_end"] = terms["first_axis"] + tables["arity"][order] - 1
        sources = tables["source"][order]
        terms["is_message"] = sources != NONE
        offsets = accumulate_offsets(np.bincount(buckets, minlength=len(nodes)))
        nodes["first_term"], nodes["term_end"] = offsets[:-1], offsets[1:]

        owners, messages = self._list_outgoing_messages(terms, sources)
        offsets = accumulate_offsets(np.bincount(owners, minlength=len(nodes)))
        sent_counts = np.append(np.diff(plan.first_messages), 0)
        nodes["first_message"], nodes["outgoing_end"] = offsets[:-1], offsets[1:]
        nodes["message_end"] = offsets[:-1] + sent_counts
        nodes["is_exact"] = ~self._mark_ancestors(sent_counts > 1)
        return SearchSpace(
            nodes,
            self.preorder,
            self._context_variables,
            self._hash_codes,
            terms,
            messages[np.argsort(owners, kind="stable")],
            plan.scopes,
            plan.strides,
            log_values,
        )

    def decode(self, states_by_rank: Array) -> Array:
        """A solution's states in the factor graph. Those of summed variables are meaningless."""
        assignment = np.zeros(len(self.nodes), np.int64)
        assignment[self.preorder] = states_by_rank
        return self.model.decode(assignment[:-1])

    def _find_contexts(self) -> list[int]:
        """Set the fields about contexts, and return the parents.

        A variable takes over its largest child's set, so the time is about linear at any width.
        """
        tables, scopes = self.model.tables, self.model.scopes.tolist()
        neighbours: list[set[int]] = [set() for _ in self.nodes]
        for first, arity in zip(
            tables["first_axis"].tolist(), tables["arity"].tolist(), strict=True
        ):
            neighbours[scopes[first + arity - 1]].update(scopes[first : first + arity])
        contexts: dict[int, set[int]] = {}
        children: list[list[int]] = [[] for _ in neighbours]
        listed: list[set[int]] = [set() for _ in neighbours]
        parents, relative, cached = [], [], []
        for variable, added in enumerate(neighbours):
            context: set[int] = set()
            context_sizes = {child: len(contexts[child]) for child in children[variable]}
            widest = max(context_sizes, key=context_sizes.__getitem__, default=NONE)
            for child in context_sizes:
                if child != widest:
                    listed[child] = contexts.pop(child)
                    added |= listed[child]
            if widest != NONE and variable != self.root:
                context = contexts.pop(widest)
                listed[widest] = added - context
                relative.append(widest)
            context |= added
            context.discard(variable)
            cached += [child for child, size in context_sizes.items() if size <= len(context)]
            contexts[variable] = context
            parents.append(min(context, default=self.root))
            children[parents[-1]].append(variable)
        parents[self.root] = NONE
        offsets = accumulate_offsets([*map(len, listed)])
        self._context_variables = np.fromiter(chain.from_iterable(listed), np.int64)
        nodes = self.nodes
        nodes["first_context"], nodes["context_end"] = offsets[:-1], offsets[1:]
        nodes["has_relative_context"][relative] = nodes["is_cached"][cached] = True
        return parents

    def _link_children(self, parents: list[int]) -> None:
        """Order each variable's children, and rank the maximised variables in that order.

        With the largest subtree last, a search soon has complete solutions, and a message leaves
        only a logarithmic number of subtrees that are not last.
        """
        root, summed_count = self.root, self.model.summed_count
        total_sizes, subtree_sizes = [1] * (root + 1), [0] * summed_count
        subtree_sizes += [1] * (root + 1 - summed_count)
        for variable in range(root):
            total_sizes[parents[variable]] += total_sizes[variable]
            subtree_sizes[parents[variable]] += subtree_sizes[variable]
        first_children, next_siblings = [NONE] * (root + 1), [NONE] * (root + 1)
        for variable in np.lexsort((total_sizes, subtree_sizes))[::-1].tolist()[1:]:
            next_siblings[variable] = first_children[parents[variable]]
            first_children[parents[variable]] = variable
        ranks, path_heads = [0] * (root + 1), [*range(root + 1)]
        for variable in range(root, -1, -1):
            child, rank = first_children[variable], ranks[variable] + 1
            while child != NONE:
                ranks[child], rank = rank, rank + subtree_sizes[child]
                if next_siblings[child] == NONE:
                    path_heads[child] = path_heads[variable]
                child = next_siblings[child]
        nodes = self.nodes
        nodes["parent"], nodes["subtree_size"], nodes["rank"] = parents, subtree_sizes, ranks
        nodes["first_child"], nodes["next_sibling"] = first_children, next_siblings
        self.preorder = summed_count + np.argsort(ranks[summed_count:])
        self._parents, self._path_heads = parents, np.array(path_heads)

    def _list_outgoing_messages(self, terms: Array, sources: Array) -> tuple[Array, Array]:
        """The elements of `message_terms`, as their nodes and their terms. Sent ones come first."""
        messages = np.flatnonzero(terms["is_message"])
        owners, listed = [sources[messages]], [messages]
        heads = self._path_heads[sources[messages]]
        while len(messages):
            is_below = heads < terms["bucket"][messages]
            messages, heads = messages[is_below], heads[is_below]
            is_passing = heads != sources[messages]
            owners.append(heads[is_passing])
            listed.append(messages[is_passing])
            heads = self._path_heads[self.nodes["parent"][heads]]
        return np.concatenate(owners), np.concatenate(listed)

    def _mark_ancestors(self, mask: Array) -> Array:
        is_marked = mask.tolist()
        for variable in range(self.root):
            if is_marked[variable]:
                is_marked[self._parents[variable]] = True
        return np.array(is_marked)


def count_saved_states(nodes: Array) -> int:
    """The capacity that `saved_solutions` needs: a solution for each searched node of a path."""
    searched = np.flatnonzero(~nodes["is_exact"])[::-1]
    totals = {NONE: 0}
    for variable, (parent, size) in zip(
        searched.tolist(), nodes[["parent", "subtree_size"]][searched].tolist(), strict=True
    ):
        totals[variable] = totals[parent] + size
    return max(totals.values()) + len(nodes)  # one exact node branches, if it is restricted
