package store

import (
	"errors"

	"github.com/reckon-cd/reckon/store/model"
)

// The table resources has a row for each object that an application has had. States, drifts, edits, steps and
// manifests all point at that row.

// resourceRow is a row of the table resources.
type resourceRow struct {
	id int64
	// isGone is set while the application no longer has the object.
	isGone bool
}

// resourceID returns the row of an application's object, which it adds if there is none.
func (t *tx) resourceID(app int64, key model.ResourceKey) (int64, error) {
	row, err := t.findOrAddResource(app, key)
	return row.id, err
}

// gainResource returns the row of an object that an application has for the first time, or has again.
func (t *tx) gainResource(app int64, key model.ResourceKey) (int64, error) {
	row, err := t.findOrAddResource(app, key)
	if err == nil && row.isGone {
		err = t.exec(`UPDATE resources SET gone = NULL WHERE id = ?`, row.id)
	}
	return row.id, err
}

func (t *tx) findOrAddResource(app int64, key model.ResourceKey) (row resourceRow, err error) {
	const columns = `(app, api_group, kind, namespace, name)`
	values := keyArgs(app, key)
	err = t.scan(`SELECT id, gone IS NOT NULL FROM resources WHERE `+columns+` = (?, ?, ?, ?, ?)`,
		values, &row.id, &row.isGone)
	if errors.Is(err, ErrNotFound) {
		row.id, err = t.insert(`INSERT INTO resources `+columns+` VALUES (?, ?, ?, ?, ?)`, values...)
	}
	return row, err
}

// editedResourceID prefers a resource with no namespace. An edit's key may have a namespace although its kind has
// none: only a comparison knows that, and the comparison has been recorded by now.
func (t *tx) editedResourceID(app int64, key model.ResourceKey) (id int64, err error) {
	err = t.scan(`
		SELECT id FROM resources
		WHERE app = ? AND api_group = ? AND kind = ? AND namespace IN ('', ?) AND name = ?
		ORDER BY namespace LIMIT 1`, keyArgs(app, key), &id)
	if errors.Is(err, ErrNotFound) {
		return t.resourceID(app, key)
	}
	return id, err
}
