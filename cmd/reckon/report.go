package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/view"
	"github.com/reckon-cd/reckon/store"
)

func report(ctx context.Context, c *call, db *store.Reader) error {
	period, err := c.period(ctx, db, 30*day)
	if err != nil {
		return err
	}
	app, limit := c.Args().First(), c.Int("limit")
	r := view.Report{Period: period, Version: c.options.Version, Limit: limit}
	if !c.IsSet("db") {
		r.Node, _ = os.Hostname()
	}
	var errs [5]error
	r.Notices, errs[4] = db.Notices(ctx, period, limit)
	r.Timelines, errs[0] = db.Timelines(ctx, app, period)
	r.Syncs, errs[1] = db.Syncs(ctx, store.SyncFilter{App: app, Since: period.Since, Until: period.Until, Limit: limit})
	r.Drifts, errs[2] = db.Drifts(ctx, store.DriftFilter{App: app, Since: period.Since, Until: period.Until, Limit: limit})
	if c.IsSet("until") {
		r.Statuses, errs[3] = db.StatusesAt(ctx, app, period.Until)
	} else {
		r.Statuses, errs[3] = db.Statuses(ctx, app)
	}
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	page, err := c.out.Page(r)
	if err != nil {
		return err
	}
	if c.String("out") == "-" {
		_, err := c.out.Out.Write(page)
		return err
	}
	if err := writeReport(c.String("out"), page); err != nil {
		return fmt.Errorf("--out: %w", err)
	}
	c.note("Wrote %s", c.String("out"))
	return nil
}

// writeReport replaces nothing but a page, since the database may be a slip of the hand away.
func writeReport(path string, page []byte) error {
	info, err := os.Stat(path)
	if extension := strings.ToLower(filepath.Ext(path)); err == nil && info.Mode().IsRegular() && info.Size() > 0 && extension != ".html" && extension != ".htm" {
		return fmt.Errorf("%s exists and was left untouched; name a new file, or one that ends in .html", path)
	}
	if err := os.WriteFile(path, page, 0o644); err != nil {
		return fmt.Errorf("%w; check the folder", err)
	}
	return nil
}
