package api

import "github.com/gobwas/glob"

// matchGlob reports whether text fits a pattern. A malformed pattern fits only itself.
func matchGlob(pattern, text string, separators ...rune) bool {
	if pattern == text || pattern == "*" {
		return true
	}
	compiled, err := glob.Compile(pattern, separators...)
	return err == nil && compiled.Match(text)
}
