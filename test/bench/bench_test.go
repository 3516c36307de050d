package main

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

func TestUsageIsSummedOverProcesses(t *testing.T) {
	proc := t.TempDir()
	check.OK(t, lab.Files{
		"daemon/status": "Name:\treckon\nVmHWM:\t   99999 kB\nVmRSS:\t   51200 kB\nRssAnon:\t   20480 kB\n",
		"daemon/stat":   "7 (reckon) S 1 7 7 0 -1 4194560 900 900 900 900 100 50 30 20 20 0",
		"worker/status": "Name:\treckon\nVmRSS:\t   30720 kB\nRssAnon:\t    5120 kB\nRssFile:\t   25600 kB\n",
		"worker/stat":   "8 (reckon) S 7 7 7 0 -1 4194560 900 900 900 900 25 25 0 0 20 0",
		"zombie/status": "Name:\treckon\nState:\tZ (zombie)\n",
	}.Write(proc))

	tests := map[string]struct {
		processes         []string
		private, rss, cpu float64
	}{
		"private memory is RssAnon":    {processes: []string{"daemon"}, private: 20, rss: 50, cpu: 2},
		"a worker counts too":          {processes: []string{"daemon", "worker"}, private: 25, rss: 80, cpu: 2.5},
		"an ended worker adds nothing": {processes: []string{"daemon", "zombie", "gone"}, private: 20, rss: 50, cpu: 2},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			var dirs []string
			for _, process := range tt.processes {
				dirs = append(dirs, filepath.Join(proc, process))
			}
			check.Equal(t, "private memory", memoryOf(dirs...).private, tt.private)
			check.Equal(t, "RSS", memoryOf(dirs...).rss, tt.rss)
			check.Equal(t, "CPU", cpuOf(dirs...), tt.cpu)
		})
	}
}

func TestTheKernelReportsPrivateMemory(t *testing.T) {
	if own := memoryOf("/proc/self"); own.private <= 0 || own.private >= own.rss {
		t.Fatalf("this process has %+v; want private memory that is a part of its RSS", own)
	}
}

func TestVerdict(t *testing.T) {
	tests := map[string]struct {
		figure, target float64
		want           string
	}{
		"at the target":    {figure: 20, target: 20, want: "met (at most 20)"},
		"above the target": {figure: 20.1, target: 20, want: "MISSED (at most 20)"},
		"a target of zero": {figure: 1, target: 0, want: "MISSED (at most 0)"},
		"no target":        {figure: 20, target: noTarget, want: ""},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			check.Equal(t, "the verdict", verdict(tt.figure, tt.target), tt.want)
		})
	}
}

func TestRatioOfPairs(t *testing.T) {
	tests := map[string]struct {
		this, other []float64
		want        string
	}{
		"the machine's own speed cancels out": {[]float64{1, 5, 2}, []float64{2, 10, 4}, "0.50 0.50 0.50"},
		"twice and half as much are even":     {[]float64{2, 1}, []float64{1, 2}, "0.25 1.00 4.00"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			low, middle, high := (&pairs{this: tt.this, other: tt.other}).ratio()
			check.Equal(t, "the ratio and its bounds", fmt.Sprintf("%.2f %.2f %.2f", low, middle, high), tt.want)
		})
	}
}
