package main

import (
	"fmt"
	"math"
	"slices"
)

// noTarget stands in for the target of a figure that has none.
var noTarget = math.Inf(1)

// report prints a figure, and whether it meets its target.
func report(what string, figure, target float64, unit string) {
	fmt.Printf("  %-52s %9.4g %-6s %s\n", what, figure, unit, verdict(figure, target))
}

func verdict(figure, target float64) string {
	switch {
	case target == noTarget:
		return ""
	case figure <= target:
		return fmt.Sprintf("met (at most %.4g)", target)
	default:
		return fmt.Sprintf("MISSED (at most %.4g)", target)
	}
}

func mib(bytes int64) float64 { return float64(bytes) / (1 << 20) }

func median(figures []float64) float64 {
	return slices.Sorted(slices.Values(figures))[len(figures)/2]
}

func mean(figures []float64) float64 {
	var sum float64
	for _, figure := range figures {
		sum += figure
	}
	return sum / float64(len(figures))
}

// standardError returns the standard error of the mean. It takes two figures or more.
func standardError(figures []float64) float64 {
	centre, count := mean(figures), float64(len(figures))
	var squares float64
	for _, figure := range figures {
		squares += (figure - centre) * (figure - centre)
	}
	return math.Sqrt(squares / (count - 1) / count)
}
