package model

import (
	"fmt"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

func TestParseSelector(t *testing.T) {
	tests := map[string]Selector{
		"deploy/till":                       {Kind: "deploy", Name: "till"},
		"Deployment/shop/till":              {Kind: "Deployment", Namespace: "shop", Name: "till"},
		"apps:Deployment:shop/till":         {Kind: "Deployment.apps", Namespace: "shop", Name: "till"},
		":Service:till":                     {Kind: "Service", Name: "till"},
		"ClusterRole/system:aggregate:view": {Kind: "ClusterRole", Name: "system:aggregate:view"},
	}
	for text, want := range tests {
		check.Equal(t, text, check.Must(ParseSelector(text))(t), want)
	}
	for _, text := range []string{"", "till", "deploy/", "/till", "a/b/c/d", "apps:Deployment:"} {
		_, err := ParseSelector(text)
		check.Fails(t, err, "is not KIND/NAME")
	}
}

func TestSelects(t *testing.T) {
	policy := ResourceKey{Group: "networking.k8s.io", Kind: "NetworkPolicy", Namespace: "shop", Name: "deny"}
	tests := map[string]bool{
		"networkpolicy/deny":                   true,
		"NetworkPolicies/deny":                 true,
		"netpol/shop/deny":                     true,
		"netpol.networking.k8s.io/deny":        true,
		"networkpolicy.projectcalico.org/deny": false,
		"netpol/signs/deny":                    false,
		"netpol/allow":                         false,
		"cm/deny":                              false,
	}
	for text, want := range tests {
		check.Equal(t, text, check.Must(ParseSelector(text))(t).Selects(policy), want)
	}

	selector := Selector{Kind: "ns", Namespace: "any", Name: "shop"}
	check.Equal(t, "a cluster-wide object", selector.Selects(ResourceKey{Kind: "Namespace", Name: "shop"}), true)
}

func TestCanaryKeySelects(t *testing.T) {
	tests := map[CanaryKey]bool{
		{}:                                 true,
		{Name: "till", Target: "east"}:     true,
		{Name: "signs"}:                    false,
		{Name: "till", Namespace: "other"}: false,
		{Name: "till", Target: "west"}:     false,
	}
	for key, want := range tests {
		check.Equal(t, fmt.Sprint(key), key.Selects(CanaryKey{Name: "till", Namespace: "shop", Target: "east"}), want)
	}
}
