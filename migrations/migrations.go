// Package migrations holds the database schema as numbered, forward-only steps.
//
// A released step is never edited. Each step ends by setting user_version to its own number, which tells a reader
// the schema without running goose. Commands that only read never migrate, so the store must be able to read
// every schema that was released.
package migrations

import "embed"

// Files holds every step.
//
//go:embed *.sql
var Files embed.FS

// Latest is the number of the last step.
const Latest = 4
