package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/web"
	"github.com/reckon-cd/reckon/store"
)

func report(ctx context.Context, c *call, db *store.Reader) error {
	r, err := c.readReport(ctx, db)
	if err != nil {
		return err
	}
	page, err := r.HTML(c.out.Now)
	if err != nil {
		return err
	}

	out := c.String("out")
	if out == "-" {
		_, err := c.out.Out.Write(page)
		return err
	}
	if err := writeReport(out, page); err != nil {
		return fmt.Errorf("--out: %w", err)
	}
	c.note("Wrote %s", out)
	return nil
}

func (c *call) readReport(ctx context.Context, db *store.Reader) (r web.Report, err error) {
	app := c.Args().First()
	r = web.Report{Version: c.options.Version, Limit: c.Int("limit")}
	if !c.IsSet("db") {
		// Without the node's name, the page only has a shorter title.
		r.Node, _ = os.Hostname()
	}
	if r.Period, err = c.period(ctx, db, 30*day); err != nil {
		return r, err
	}

	if r.Notices, err = db.Notices(ctx, r.Period, r.Limit); err != nil {
		return r, err
	}
	if r.Timelines, err = db.Timelines(ctx, app, r.Period); err != nil {
		return r, err
	}
	r.Syncs, err = db.Syncs(ctx, store.SyncFilter{App: app, Since: r.Since, Until: r.Until, Limit: r.Limit})
	if err != nil {
		return r, err
	}
	if r.Commits, err = db.SyncCommits(ctx, r.Syncs); err != nil {
		return r, err
	}
	r.Drifts, err = db.Drifts(ctx, store.DriftFilter{App: app, Since: r.Since, Until: r.Until, Limit: r.Limit})
	if err != nil {
		return r, err
	}

	if c.IsSet("until") {
		r.Statuses, err = db.StatusesAt(ctx, app, r.Until)
	} else {
		r.Statuses, err = db.Statuses(ctx, app)
	}
	return r, err
}

// writeReport overwrites only an HTML file, so that a mistyped --out cannot destroy the database.
func writeReport(path string, page []byte) error {
	extension := strings.ToLower(filepath.Ext(path))
	isHTML := extension == ".html" || extension == ".htm"
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() > 0 && !isHTML {
		return fmt.Errorf("%s exists and was left untouched; name a new file, or one that ends in .html", path)
	}
	if err := os.WriteFile(path, page, 0o644); err != nil {
		return fmt.Errorf("%w; check the folder", err)
	}
	return nil
}
