package web

import (
	"slices"
	"strconv"
	"strings"
)

// pager leads to the other parts of a long list. A link is empty if there is no such part.
type pager struct {
	// First and Last count from 1.
	First, Last    int
	Previous, Next string
}

// maxPage keeps a mistyped address from asking for more than a store should read at once.
const maxPage = 1000

func (v *pageView) pageNumber() int {
	// Anything that is no number means the first page.
	number, _ := strconv.Atoi(v.param("page"))
	return min(max(number, 1), maxPage)
}

// pageLimit is how many items a store must be asked for, so that pageOf can tell whether there are more.
func (v *pageView) pageLimit(size int) int { return v.pageNumber()*size + 1 }

// pageOf returns the part of a list that the address asks for, or the last part if the list has become too short.
func pageOf[T any](v *pageView, items []T, size int) ([]T, pager) {
	number := min(v.pageNumber(), max(len(items)-1, 0)/size+1)
	p := pager{First: (number-1)*size + 1, Last: min(number*size, len(items))}
	if number > 1 {
		p.Previous = v.linkWith("page", strconv.Itoa(number-1))
	}
	if p.Last < len(items) && number < maxPage {
		p.Next = v.linkWith("page", strconv.Itoa(number+1))
	}
	return items[p.First-1 : p.Last], p
}

// containsFold reports whether any of some texts has another in it, in any case.
func containsFold(wanted string, texts ...string) bool {
	wanted = strings.ToLower(strings.TrimSpace(wanted))
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(strings.ToLower(text), wanted) })
}

// firstOf returns the first items of a list, and the number of the others.
func firstOf[T any](items []T, limit int) (first []T, more int) {
	more = max(len(items)-limit, 0)
	return items[:len(items)-more], more
}

func countFunc[T any](items []T, counts func(T) bool) (n int) {
	for _, item := range items {
		if counts(item) {
			n++
		}
	}
	return n
}

// withFirst returns a copy of a list in which the items that pass a test come first. Their order is otherwise kept.
func withFirst[T any](items []T, passes func(T) bool) []T {
	var first, others []T
	for _, item := range items {
		if passes(item) {
			first = append(first, item)
		} else {
			others = append(others, item)
		}
	}
	return append(first, others...)
}
