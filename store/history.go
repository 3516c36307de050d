package store

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

// HistoryFilter selects comparisons. Zero values select all.
type HistoryFilter struct {
	App          string
	Since, Until model.Time
	Level        model.Level
	Sync         model.SyncStatus
	Health       model.Health
	// After selects the comparisons whose id is above it.
	After int64
	Limit int
	// All lists each comparison that is still a row of its own.
	All bool
}

// History lists comparisons, newest first. Those of one application that follow
// each other with one outcome, and no gap, fold into a line.
func (r *Reader) History(ctx context.Context, f HistoryFilter) ([]model.Comparison, error) {
	return read(ctx, r, "history", func(s *session) ([]model.Comparison, error) {
		h, err := newHistory(s, f)
		if err != nil {
			return nil, err
		}
		apps, err := s.apps()
		if err != nil {
			return nil, err
		}
		var streams []iter.Seq[model.Comparison]
		for _, app := range apps {
			if f.App == "" || app.name == f.App {
				streams = append(streams, h.lines(app.id))
			}
		}
		lines := mergeNewestFirst(streams, f.Limit)
		return lines, h.err
	})
}

// mergeNewestFirst reads only as far into each stream as the limit needs.
func mergeNewestFirst(streams []iter.Seq[model.Comparison], limit int) []model.Comparison {
	type cursor struct {
		line model.Comparison
		next func() (model.Comparison, bool)
	}
	byID := func(c cursor, id int64) int { return cmp.Compare(c.line.ID, id) }

	// The cursors hold the next line of each stream, oldest first.
	var cursors []cursor
	advance := func(next func() (model.Comparison, bool)) {
		if line, ok := next(); ok {
			i, _ := slices.BinarySearchFunc(cursors, line.ID, byID)
			cursors = slices.Insert(cursors, i, cursor{line: line, next: next})
		}
	}
	for _, stream := range streams {
		next, stop := iter.Pull(stream)
		defer stop()
		advance(next)
	}

	lines := []model.Comparison{}
	for len(cursors) > 0 && (limit <= 0 || len(lines) < limit) {
		top := cursors[len(cursors)-1]
		cursors = cursors[:len(cursors)-1]
		lines = append(lines, top.line)
		advance(top.next)
	}
	return lines
}

// history is one query's state. An iterator that fails stops early, and leaves its error in err.
type history struct {
	*session
	filter HistoryFilter
	epochs epochs
	window window
	// horizon is the oldest comparison that is still a row of its own.
	horizon int64
	// inWindow tallies each run's rows in the window; it is read on first use.
	inWindow map[int64]tally
	err      error
}

func newHistory(s *session, f HistoryFilter) (h *history, err error) {
	h = &history{session: s, filter: f}
	if h.epochs, err = s.epochs(); err != nil {
		return nil, err
	}
	if h.window, err = s.window(h.epochs, f.Since, f.Until); err != nil {
		return nil, err
	}
	h.window.first = max(h.window.first, f.After+1)
	h.horizon, err = s.horizon()
	return h, err
}

// horizon returns the id of the oldest comparison that is still a row of its own.
func (s *session) horizon() (id int64, err error) {
	err = s.scan(`SELECT coalesce(min(id), ?) FROM checks`, args{newest}, &id)
	return id, err
}

// proceed keeps an error for the end of the query, and reports whether there has been none so far.
func (h *history) proceed(err error) bool {
	h.err = errors.Join(h.err, err)
	return h.err == nil
}

// Pages start small, since most streams of a merge are barely read.
const (
	firstPageSize = 2
	maxPageSize   = 512
)

func nextPageSize(size int) int { return min(size*4, maxPageSize) }

// runs yields an application's runs that may reach into the window, newest first.
func (h *history) runs(app int64) iter.Seq[*run] {
	return func(yield func(*run) bool) {
		before := h.window.last + 1
		for size := firstPageSize; ; size = nextPageSize(size) {
			page, err := h.runsBefore(app, before, size)
			if !h.proceed(err) {
				return
			}
			for i := range page {
				if page[i].last < h.window.first || !yield(&page[i]) {
					return
				}
			}
			if len(page) < size {
				return
			}
			before = page[size-1].id
		}
	}
}

func (h *history) matches(r *run) bool {
	f := h.filter
	return (f.Sync == "" || r.outcome.Sync == f.Sync) && (f.Health == "" || r.outcome.Health == f.Health) &&
		h.window.overlaps(r.tally)
}

// lines yields an application's lines of history, newest first.
func (h *history) lines(app int64) iter.Seq[model.Comparison] {
	return func(yield func(model.Comparison) bool) {
		emit := func(r *run, t tally) bool {
			if t.count == 0 {
				return true
			}
			line, err := r.line(t)
			return h.proceed(err) && yield(line)
		}
		if h.filter.All {
			h.eachRow(app, emit)
		} else {
			h.eachFold(app, emit)
		}
	}
}

// eachFold joins neighbouring runs that differ only in their resources.
func (h *history) eachFold(app int64, emit func(*run, tally) bool) {
	var open *run
	var sum tally
	for r := range h.runs(app) {
		if open != nil && (r.final || !r.sameOutcome(open) || h.epochs.of(r.id) != h.epochs.of(open.id)) {
			if !emit(open, sum) {
				return
			}
			open = nil
			sum = tally{}
		}
		if h.matches(r) {
			open = r
			sum = h.selected(r).add(sum)
		}
	}
	if open != nil {
		emit(open, sum)
	}
}

// eachRow emits each comparison that is a row, and one line for those of a run that have been folded.
func (h *history) eachRow(app int64, emit func(*run, tally) bool) {
	for r := range h.runs(app) {
		if !h.matches(r) {
			continue
		}
		for last, size := r.last, firstPageSize; last >= h.horizon; size = nextPageSize(size) {
			page := h.checks(r, last, size)
			for _, check := range page {
				if !emit(r, check) {
					return
				}
			}
			if len(page) < size {
				break
			}
			last = page[size-1].last - 1
		}
		if !emit(r, h.folded(r)) {
			return
		}
	}
}

// selectedChecks filters checks by the values of checkArgs.
const selectedChecks = `id BETWEEN ?1 AND ?2 AND at BETWEEN ?3 AND ?4 AND (?5 = '' OR (kind > 0) = (?5 = 'latest'))`

func (h *history) checkArgs(first, last int64) args {
	w := h.window
	return args{max(first, w.first), min(last, w.last), w.since, w.until, h.filter.Level}
}

// checks reads a page of the selected rows of a run, from the id last downwards.
func (h *history) checks(r *run, last int64, limit int) []tally {
	page, err := collect(h.session, `
		SELECT id, 1, kind > 0, at, at, iif(kind = 1, at, 0) FROM checks
		WHERE `+selectedChecks+` AND run = ?6 ORDER BY id DESC LIMIT ?7`,
		append(h.checkArgs(r.id, last), r.id, limit), (*tally).columns)
	h.proceed(err)
	return page
}

// selected tallies the comparisons of a run that the filter selects.
func (h *history) selected(r *run) tally {
	if r.last < h.horizon {
		return h.folded(r)
	}
	if !h.window.holds(r.tally) || r.id <= h.filter.After {
		return h.folded(r).add(h.clipped(r))
	}
	t := h.atLevel(r.tally)
	if t.count > 0 && t.count < r.count {
		if rows := h.checks(r, r.last, 1); len(rows) > 0 {
			t.last = rows[0].last
			t.observedAt = rows[0].observedAt
		}
	}
	return t
}

// clipped tallies a run's rows in the window. Runs interleave, so one scan of
// the window serves them all.
func (h *history) clipped(r *run) tally {
	if h.inWindow == nil {
		h.inWindow = map[int64]tally{}
		var id int64
		var t tally
		h.proceed(h.each(`
			SELECT max(id), count(*), sum(kind > 0), min(at), max(at), max(iif(kind = 1, at, 0)), run FROM checks
			WHERE `+selectedChecks+` GROUP BY run`, h.checkArgs(0, newest), append(t.columns(), &id),
			func() error {
				h.inWindow[id] = t
				return nil
			}))
	}
	return h.inWindow[r.id]
}

// folded tallies the comparisons of a run that retention has folded. They cannot
// be cut at the window's edge, so they count whole if they reach into it.
func (h *history) folded(r *run) tally {
	if r.id >= h.horizon {
		return tally{}
	}
	t, err := h.foldedPart(r)
	if !h.proceed(err) || !h.window.overlaps(t) || t.last <= h.filter.After {
		return tally{}
	}
	return h.atLevel(t)
}

// foldedPart tallies what retention has folded of a run that began below the horizon.
func (s *session) foldedPart(r *run) (tally, error) {
	t := r.tally
	err := s.scan(`SELECT last, count, latest, ?, observed_at, coalesce(reconciled_at, 0) FROM folds WHERE run = ?`,
		args{r.startedAt, r.id}, t.columns()...)
	if errors.Is(err, ErrNotFound) {
		err = nil
	}
	return t, err
}

// atLevel reduces a tally to the comparisons of the filter's level.
func (h *history) atLevel(t tally) tally {
	switch h.filter.Level {
	case model.Latest:
		t.count = t.latest
	case model.Recent:
		t.count -= t.latest
		t.latest = 0
	}
	if t.latest == 0 {
		t.reconciledAt = 0
	}
	return t
}
