package argocd

import (
	"strconv"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

type syncPolicy struct {
	Automated                *automated            `json:"automated"`
	SyncOptions              []string              `json:"syncOptions"`
	Retry                    retry                 `json:"retry"`
	ManagedNamespaceMetadata api.NamespaceMetadata `json:"managedNamespaceMetadata"`
}

type automated struct {
	Enabled    *bool `json:"enabled"`
	Prune      bool  `json:"prune"`
	SelfHeal   bool  `json:"selfHeal"`
	AllowEmpty bool  `json:"allowEmpty"`
}

type retry struct {
	Limit *int `json:"limit"`
	// Refresh changes nothing, since a newer commit always ends the retries of an older one.
	Refresh bool `json:"refresh"`
	Backoff struct {
		Duration    seconds `json:"duration"`
		Factor      int     `json:"factor"`
		MaxDuration seconds `json:"maxDuration"`
	} `json:"backoff"`
}

// seconds is a length of time in which a bare number counts seconds.
type seconds time.Duration

func (s *seconds) UnmarshalText(data []byte) error {
	text := string(data)
	if _, err := strconv.Atoi(text); err == nil {
		text += "s"
	}
	parsed, err := api.ParseDuration(text)
	*s = seconds(parsed)
	return err
}

func readSyncPolicy(d *decode.Decoder, written syncPolicy) api.SyncPolicy {
	policy := api.SyncPolicy{
		Options:           manifest.WithOptions(api.SyncOptions{Written: written.SyncOptions}, written.SyncOptions),
		NamespaceMetadata: written.ManagedNamespaceMetadata,
	}
	if auto := written.Automated; auto != nil {
		policy.Automated = auto.Enabled == nil || *auto.Enabled
		policy.Prune = policy.Automated && auto.Prune
		policy.SelfHeal = policy.Automated && auto.SelfHeal
		policy.AllowEmpty = auto.AllowEmpty
	} else if d.Has("spec.syncPolicy.automated") {
		d.Warnf("spec.syncPolicy.automated", "is empty, which turns automation off; write {} to turn it on")
	}
	hasMetadata := len(policy.NamespaceMetadata.Labels)+len(policy.NamespaceMetadata.Annotations) > 0
	if hasMetadata && !policy.Options.CreateNamespace {
		d.Warnf("spec.syncPolicy.managedNamespaceMetadata", "has no effect; add the sync option CreateNamespace=true")
	}
	policy.Retry = readRetry(d, written.Retry)
	checkSyncOptions(d, written.SyncOptions)
	return policy
}

func readRetry(d *decode.Decoder, written retry) api.Retry {
	if written.Backoff.Factor < 0 {
		d.Errorf("spec.syncPolicy.retry.backoff.factor", "is negative; write 1 or more")
	}
	limit := api.RetryForever
	if written.Limit != nil && *written.Limit >= 0 {
		limit = *written.Limit
	}
	return api.Retry{
		Limit:   limit,
		First:   time.Duration(written.Backoff.Duration),
		Longest: time.Duration(written.Backoff.MaxDuration),
		Factor:  written.Backoff.Factor,
	}
}

func checkSyncOptions(d *decode.Decoder, options []string) {
	for i, option := range options {
		field := decode.Item("spec.syncPolicy.syncOptions", i)
		if err := manifest.CheckSyncOption(option); err != nil {
			d.Errorf(field, "%v", err)
		}
		if option == "ServerSideApply=false" || option == "RespectIgnoreDifferences=false" {
			d.Warnf(field,
				"%s is ignored; reckon always applies on the server, and leaves ignored fields as they are", option)
		}
	}
}
