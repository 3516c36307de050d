package hub

import "github.com/reckon-cd/reckon/store/model"

// A report is filled up to pieceWeight with status, and again with records. No single item may be heavier than
// itemWeight, so a report is always well within maxWeight, and one huge sync cannot block those after it.
const (
	pieceWeight = 256 << 10
	itemWeight  = 128 << 10
	// maxListed bounds the open records and the epochs that a report lists.
	maxListed = 2000
	// maxHalvings is enough to empty any list.
	maxHalvings = 32
)

// shortenRecord leaves out details until a record is light enough, and returns its weight.
func shortenRecord(r *model.Record) int {
	weight := weightOf(r)
	for round := 0; weight > itemWeight && round < maxHalvings; round++ {
		r.Shortened = true
		switch {
		case r.Sync != nil:
			shortenSync(r.Sync, round)
		case r.Drift != nil:
			r.Drift.Fields = firstHalf(r.Drift.Fields)
		case r.Cause != nil:
			r.Cause.Message = model.Clip(r.Cause.Message)
		case r.Outcome != nil:
			shortenOutcome(&r.Outcome.Outcome)
			r.Outcome.Images = firstHalf(r.Outcome.Images)
		}
		weight = weightOf(r)
	}
	return weight
}

// shortenSync first gives up the changed fields, since the list of objects says more.
func shortenSync(s *model.Sync, round int) {
	s.Message = model.Clip(s.Message)
	for i := range s.Resources {
		s.Resources[i].Fields = nil
	}
	if round > 0 {
		s.Resources, s.Images = firstHalf(s.Resources), firstHalf(s.Images)
	}
}

// shortenApp leaves out details until an application's status is light enough. Its images go last.
func shortenApp(app *model.AppSummary) {
	for round := 0; weightOf(app) > itemWeight && round < maxHalvings; round++ {
		if len(app.Conditions)+len(app.Causes) == 0 && round > 0 {
			app.Images = firstHalf(app.Images)
		}
		shortenOutcome(&app.Outcome)
		app.Causes = firstHalf(app.Causes)
	}
}

func shortenOutcome(o *model.Outcome) {
	o.Error = model.Clip(o.Error)
	o.Conditions = firstHalf(o.Conditions)
}

func firstHalf[T any](items []T) []T { return items[:len(items)/2] }
