package store

import (
	"context"
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

// SetUpsyncs replaces the Upsyncs.
func (s *Store) SetUpsyncs(all []model.Upsync) error {
	list, err := jsonArray(all)
	if err != nil {
		return err
	}
	return s.writer.commit(func(t *tx) error {
		if err := t.exec(`DELETE FROM upsyncs`); err != nil {
			return err
		}
		return t.exec(`INSERT INTO upsyncs SELECT value ->> 'name', value FROM json_each(?)`, list)
	})
}

// Upsyncs lists the Upsyncs, with the faults of their feeds among their conditions.
func (r *Reader) Upsyncs(ctx context.Context) ([]model.Upsync, error) {
	return read(ctx, r, "the Upsyncs", func(s *session) ([]model.Upsync, error) {
		all, err := collect(s, `SELECT state FROM upsyncs ORDER BY name`, nil, singleJSON[model.Upsync])
		if err != nil {
			return nil, err
		}
		const faultsQuery = `SELECT c.body FROM ` + currentCopies + ` WHERE m.name = ''`
		faultsByFeed, err := collect(s, faultsQuery, nil, singleJSON[[]model.FeedFault])
		if err != nil {
			return nil, err
		}

		for _, fault := range slices.Concat(faultsByFeed...) {
			i := slices.IndexFunc(all, func(u model.Upsync) bool { return u.Name == fault.Upsync })
			if i >= 0 && !slices.Contains(all[i].Conditions, fault.Condition) {
				all[i].Conditions = append(all[i].Conditions, fault.Condition)
			}
		}
		return all, nil
	})
}
