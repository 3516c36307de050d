package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const namespaceRemedy = "; add the Namespace to git, or the sync option CreateNamespace=true"

// The server has no codes for these causes, so they are recognised by their messages.
var (
	clashMessage   = regexp.MustCompile(`already (allocated|defined|in use)|exceeded quota`)
	deniedMessage  = regexp.MustCompile(`denied (the )?request|violates PodSecurity`)
	webhookMessage = regexp.MustCompile(`(admission|calling) webhook|AdmissionPolicy`)
	// mistypedField finds the paths in a message such as ".spec.size: expected list, got 1".
	mistypedField = regexp.MustCompile(`\s\.([^\s:]+): `)
)

// Rejection is the API server's refusal of one object.
type Rejection struct {
	Reason string
	// Transient is set when the object itself may be fine, as when a webhook is down.
	Transient bool
	// Fields are the paths that the server found fault with.
	Fields []string
}

func (r *Rejection) Error() string { return r.Reason }

// Clashes reports whether another object holds something that this one needs.
func (r *Rejection) Clashes() bool { return clashMessage.MatchString(r.Reason) }

// Malformed reports whether the object does not fit its schema.
func (r *Rejection) Malformed() bool { return strings.Contains(r.Reason, "typed patch object") }

// LiveMalformed reports whether the live object no longer fits its schema, so that no apply can change it.
func (r *Rejection) LiveMalformed() bool { return strings.Contains(r.Reason, "typed live object") }

// Denied reports whether an admission policy has looked at the object and refused it.
func (r *Rejection) Denied() bool { return deniedMessage.MatchString(r.Reason) }

// FromWebhook reports whether the cause is an admission webhook or an admission policy object.
func (r *Rejection) FromWebhook() bool { return webhookMessage.MatchString(r.Reason) }

// Conflict reports whether the object changed after it was read.
func (r *Rejection) Conflict() bool {
	return strings.Contains(r.Reason, "the object has been modified")
}

// LacksNamespace reports whether its namespace does not exist.
func (r *Rejection) LacksNamespace() bool { return strings.HasSuffix(r.Reason, namespaceRemedy) }

// asRejection returns a *Rejection if err is about the object, and err itself if it is about the server.
func asRejection(err error) error {
	statusErr, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || apierrors.IsUnexpectedServerError(err) {
		return err
	}
	status := statusErr.ErrStatus
	details := cmp.Or(status.Details, &metav1.StatusDetails{})
	// A verdict with an empty reason would read as a match.
	rejection := &Rejection{Reason: cmp.Or(status.Message, fmt.Sprint("the server answered with ", status.Code))}

	switch status.Code {
	case http.StatusUnauthorized, http.StatusTooManyRequests, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return err
	case http.StatusUnprocessableEntity, http.StatusBadRequest, http.StatusRequestEntityTooLarge:
		for _, cause := range details.Causes {
			rejection.Fields = append(rejection.Fields, cause.Field)
		}
		return rejection
	case http.StatusNotFound:
		if details.Kind == namespaces.Resource {
			rejection.Reason += namespaceRemedy
		}
	}

	if rejection.LiveMalformed() {
		for _, match := range mistypedField.FindAllStringSubmatch(rejection.Reason, -1) {
			rejection.Fields = append(rejection.Fields, match[1])
		}
	}

	// A field that the schema lacks comes back as an internal error, but trying again does not help.
	rejection.Transient = !rejection.Malformed()
	return rejection
}
