package hub

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

// signedText returns a correctly signed frame around any text.
func signedText(text string) []byte {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	// Writing to memory cannot fail.
	_, _ = compressor.Write([]byte(text))
	_ = compressor.Close()
	return sign(packed.Bytes(), tokenKey("any key"))
}

func TestWhatIsNoReportIsRefused(t *testing.T) {
	h := newTestHub(t)
	altered := signedText(`{"site": "a"}`)
	altered[len(altered)-1] ^= 1
	tinyValues := strings.Repeat("{},", 100000)
	tests := map[string]struct {
		frame []byte
		want  string
	}{
		"nothing":            {nil, "not a report"},
		"over the limit":     {make([]byte, maxFrameSize+1), "over the limit of 1 MiB"},
		"altered":            {altered, "signature"},
		"a gzip bomb":        {signedText(strings.Repeat(" ", 20<<20)), "over the limit"},
		"many tiny values":   {signedText(`{"status": {"changed": [` + tinyValues + `{}]}}`), "over the limit"},
		"a bad name":         {signedText(`{"site": "A B"}`), "not a valid name"},
		"an unknown health":  {signedText(`{"site": "a", "status": {"changed": [{"name": "x"}]}}`), "health"},
		"fresh for ever":     {signedText(`{"site": "a", "due": [2000000000]}`), "schedule"},
		"a batch to nowhere": {signedText(`{"site": "a", "batch": {}}`), "how far"},
	}
	for _, tt := range tests {
		_, err := h.Post(t.Context(), tt.frame)
		check.Fails(t, err, tt.want)
	}
}

func TestEachKeyHasARateOfItsOwn(t *testing.T) {
	var limit rateLimit
	now := time.Now()
	for range maxReportsAMinute {
		check.Equal(t, "within the rate", limit.allows([]byte("a"), now), true)
	}
	check.Equal(t, "one more", limit.allows([]byte("a"), now), false)
	check.Equal(t, "another key", limit.allows([]byte("b"), now), true)
	check.Equal(t, "a minute later", limit.allows([]byte("a"), now.Add(time.Minute)), true)
}

// FuzzReport passes the signature, as any site can, and so reaches the decoder.
func FuzzReport(f *testing.F) {
	app := model.AppSummary{Name: "shop", Outcome: finding("shop", "a", model.Healthy).Outcome}
	records := []model.Record{
		{Position: 1, Sync: &model.Sync{Phase: model.Running}},
		{Position: 2, Drift: &model.Drift{}},
		{Position: 3, Cause: &model.CauseRecord{}},
	}
	f.Add(check.Must(json.Marshal(Report{
		Site: "a", Enrolment: &Enrolment{}, Status: StatusUpdate{Changed: []model.AppSummary{app}},
		Batch: &model.Batch{Records: records, Through: model.Lineage{{Epoch: "e", Position: 3}}},
	}))(f))
	f.Add([]byte(`{"site": "a", "ticket": "\u0000\\u0000\ud800"}`))
	f.Add(signedText(`{"site": "a"}`))

	f.Fuzz(func(t *testing.T, text []byte) {
		// The text is tried as a frame too, which must not panic.
		_, _ = unseal(text)
		report, err := decodeReport(text)
		if err != nil {
			return
		}
		if report.Enrolment != nil && report.Enrolment.isFor(report.Site, nil) {
			t.Fatal("an enrolment was made up")
		}
		if report.Batch != nil {
			for _, record := range newRecords(*report.Batch, 0) {
				closeAsUnreported(&record, report.SentAt)
				check.Equal(t, "open after it is closed", record.Header().Open, false)
			}
		}
		encoded := string(check.Must(json.Marshal(report))(t))
		check.Lacks(t, strings.ReplaceAll(encoded, `\\`, ""), `\u0000`)
	})
}
