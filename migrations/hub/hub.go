// Package hub holds the schema of the hub's PostgreSQL database as numbered, forward-only steps.
// A released step is never edited.
package hub

import "embed"

// Files holds every step.
//
//go:embed *.sql
var Files embed.FS

// Latest is the number of the last step.
const Latest = 1
