package cluster

import (
	"cmp"
	"errors"
	"net/http"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const namespaceRemedy = "; add the Namespace to git, or the sync option CreateNamespace=true"

// The server has no code for this cause, so it is recognised by its message.
var clashMessage = regexp.MustCompile(`already (allocated|defined|in use)|exceeded quota`)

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
	rejection := &Rejection{Reason: status.Message}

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

	// A field that the schema lacks comes back as an internal error, but trying again does not help.
	rejection.Transient = !rejection.Malformed()
	return rejection
}
