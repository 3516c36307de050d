package diagnose

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

const (
	// examineTimeout bounds one examination, since a heal may be waiting for it.
	examineTimeout = 8 * time.Second
	// longestOwnerChain is how many owners may stand between a pod and the object, as a Job does for a CronJob.
	longestOwnerChain = 3
)

var (
	volumeClaims = schema.GroupVersionResource{Version: "v1", Resource: "persistentvolumeclaims"}
	pods         = schema.GroupVersionResource{Version: "v1", Resource: "pods"}
)

// Subject is an object to examine.
type Subject struct {
	cluster.Ref
	// Hook is set for a hook. GenerateName is set for one that has another name in each run.
	Hook         bool
	GenerateName string
	// Degraded is what its health says if it is Degraded. That is its cause if there is no deeper one.
	Degraded *string
	// ReadsHealthy is set for one that is examined only because it has been crashing.
	ReadsHealthy bool
}

// name is the same for every run of a hook.
func (s Subject) name() model.ResourceKey {
	key := s.Key
	key.Name = cmp.Or(s.GenerateName, key.Name)
	return key
}

// Report is what an examination has found out about one subject.
type Report struct {
	Subject  Subject
	Symptoms []Symptom
	// Failed is set if something could not be read. The only symptom then says what.
	Failed bool
}

// Examiner examines the objects of one application.
type Examiner struct {
	Conn *cluster.Conn
	Key  *secrets.Key
	// Render is the id of the applied revision. A crash under another revision is another cause, with its own log.
	Render string
	// Secrets returns the secret values in the application's own objects.
	Secrets func() ([]string, error)
	// Known says which causes are on record already.
	Known Known
	// KeepLogs is the setting history.logs.
	KeepLogs bool
}

// Examine changes nothing in the cluster.
func (e Examiner) Examine(ctx context.Context, subjects []Subject) (reports []Report) {
	ctx, cancel := context.WithTimeout(ctx, examineTimeout)
	defer cancel()

	x := &examination{
		Examiner: e, warnings: map[string][]corev1.Event{}, pods: map[string][]corev1.Pod{},
		owners: map[types.UID][]metav1.OwnerReference{},
	}
	for _, subject := range subjects {
		symptoms, err := x.symptoms(ctx, subject)
		if err != nil {
			s := symptomOf(model.ReasonUnexamined, model.Clip("the cause cannot be found: "+err.Error()))
			s.detail = ""
			symptoms = []Symptom{x.identify(subject, s)}
		}
		reports = append(reports, Report{Subject: subject, Symptoms: symptoms, Failed: err != nil})
	}
	return reports
}

// examination holds what the subjects of one call of Examine share.
type examination struct {
	Examiner
	// pods and warnings are by namespace, and owners by the UID of the owned object.
	pods     map[string][]corev1.Pod
	warnings map[string][]corev1.Event
	owners   map[types.UID][]metav1.OwnerReference
}

func (x *examination) symptoms(ctx context.Context, subject Subject) ([]Symptom, error) {
	object, err := x.Conn.Get(ctx, subject.Ref)
	if err != nil || object == nil {
		return nil, err
	}
	e, err := x.gather(ctx, subject, object)
	if err != nil {
		return nil, err
	}

	found := e.symptoms()
	if len(found) == 0 && subject.Degraded != nil {
		found = []Symptom{symptomOf(string(model.Degraded), cmp.Or(*subject.Degraded, "its controller says no more"))}
	}
	for i := range found {
		found[i] = x.identify(subject, found[i])
		if err := x.maskAndReadLog(ctx, &found[i], e); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// identify says which object a symptom belongs to, and gives it its fingerprint.
func (x *examination) identify(subject Subject, s Symptom) Symptom {
	s.ResourceKey, s.Hook = subject.Key, subject.Hook
	parts := []string{subject.name().Group, subject.name().String(), s.identity()}
	if s.logRef.Pod != "" {
		parts = append(parts, x.Render)
	}
	s.Fingerprint = x.Key.Hash([]byte(strings.Join(parts, "\x00")))
	return s
}

func (x *examination) gather(ctx context.Context, subject Subject, object *manifest.Object) (e evidence, err error) {
	e.object, e.now = object, time.Now()
	// The events of an object that has no namespace go to the default one.
	namespace := cmp.Or(subject.Key.Namespace, metav1.NamespaceDefault)
	if _, listed := x.warnings[namespace]; !listed {
		warnings, err := x.Conn.Warnings(ctx, namespace)
		if err != nil {
			return e, err
		}
		x.warnings[namespace] = warnings
	}
	e.warnings = x.warnings[namespace]

	if e.pods, err = x.podsOf(ctx, subject, object); err != nil {
		return e, err
	}
	e.claims, err = x.unboundClaims(ctx, e.pods)
	return e, err
}

// podsOf finds the pods of a built-in workload by its selector, and those of any other kind by their owners.
func (x *examination) podsOf(ctx context.Context, subject Subject, object *manifest.Object) ([]corev1.Pod, error) {
	key := subject.Key
	switch {
	case subject.Resource == pods:
		var pod corev1.Pod
		err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &pod)
		return []corev1.Pod{pod}, err
	case key.Namespace == "" || slices.Contains([]string{"", "networking.k8s.io", "autoscaling", "policy"}, key.Group):
		return nil, nil
	case key.Group == "apps" || key.Group == "batch" && key.Kind == "Job":
		selector, err := selectorOf(object)
		if err != nil {
			return nil, err
		}
		return x.Conn.Pods(ctx, key.Namespace, selector)
	}

	if _, listed := x.pods[key.Namespace]; !listed {
		all, err := x.Conn.Pods(ctx, key.Namespace, "")
		if err != nil {
			return nil, err
		}
		x.pods[key.Namespace] = all
	}
	var own []corev1.Pod
	for _, pod := range x.pods[key.Namespace] {
		owned, err := x.isOwnedBy(ctx, object.GetUID(), pod.Namespace, pod.OwnerReferences, longestOwnerChain)
		if err != nil {
			return nil, err
		}
		if owned {
			own = append(own, pod)
		}
	}
	return own, nil
}

func selectorOf(workload *manifest.Object) (string, error) {
	fields, _, err := unstructured.NestedMap(workload.Object, "spec", "selector")
	if err != nil {
		return "", err
	}
	var written metav1.LabelSelector
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &written); err != nil {
		return "", err
	}
	selector, err := metav1.LabelSelectorAsSelector(&written)
	if err != nil {
		return "", err
	}
	return selector.String(), nil
}

// isOwnedBy reports whether an object is among some owners, or owns one of them through at most depth others.
func (x *examination) isOwnedBy(
	ctx context.Context, uid types.UID, namespace string, owners []metav1.OwnerReference, depth int,
) (bool, error) {
	for _, owner := range owners {
		if owner.UID == uid {
			return true, nil
		}
		if depth == 0 {
			continue
		}
		next, err := x.ownersOf(ctx, namespace, owner)
		if err != nil {
			return false, err
		}
		if owned, err := x.isOwnedBy(ctx, uid, namespace, next, depth-1); owned || err != nil {
			return owned, err
		}
	}
	return false, nil
}

func (x *examination) ownersOf(
	ctx context.Context, namespace string, owner metav1.OwnerReference,
) ([]metav1.OwnerReference, error) {
	if owners, known := x.owners[owner.UID]; known {
		return owners, nil
	}
	named := &manifest.Object{}
	named.SetGroupVersionKind(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind))
	named.SetName(owner.Name)
	object, err := x.Conn.Find(ctx, named, namespace)
	// An owner that reckon may not read most likely belongs to something else in the namespace.
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	x.owners[owner.UID] = nil
	if object != nil {
		x.owners[owner.UID] = object.GetOwnerReferences()
	}
	return x.owners[owner.UID], nil
}

// unboundClaims reads the volume claims of the pods that are still pending.
func (x *examination) unboundClaims(ctx context.Context, all []corev1.Pod) (map[string]types.UID, error) {
	unbound, read := map[string]types.UID{}, map[string]bool{}
	for _, pod := range all {
		for _, name := range volumeClaimsOf(pod) {
			if pod.Status.Phase != corev1.PodPending || read[name] {
				continue
			}
			read[name] = true
			key := model.ResourceKey{Kind: "PersistentVolumeClaim", Namespace: pod.Namespace, Name: name}
			claim, err := x.Conn.Get(ctx, cluster.Ref{Key: key, Resource: volumeClaims})
			if err != nil {
				return nil, err
			}
			if claim == nil {
				// The scheduler's message names a claim that does not exist.
				continue
			}
			phase, _, _ := unstructured.NestedString(claim.Object, "status", "phase")
			if phase != string(corev1.ClaimBound) {
				unbound[name] = claim.GetUID()
			}
		}
	}
	return unbound, nil
}
