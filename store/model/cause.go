package model

import "strings"

// Cause is why one of an application's objects, or one of its hooks, does not work. It stands for all repeats of
// the same trouble, in whichever of the object's pods. It never holds a log.
type Cause struct {
	// ID names the cause in the database, and its logs on the node.
	ID string `json:"-"`
	// Fingerprint is the same for each repeat.
	Fingerprint string `json:"-"`
	// Hook is set if the object is a hook, and so is not among the application's resources.
	Hook bool `json:"hook"`
	ResourceKey
	// Pod is the one in which it was first seen. It and Container are empty for a trouble that has none.
	Pod       string `json:"pod"`
	Container string `json:"container"`
	// Reason is Kubernetes' own word for it, where there is one.
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// ExitCode is null unless a container has ended.
	ExitCode    *int `json:"exitCode"`
	FirstSeenAt Time `json:"firstSeenAt"`
}

// The reasons that reckon itself knows something about. A cause may have any other that the cluster gives.
const (
	ReasonImagePull     = "ImagePullBackOff"
	ReasonCrashLoop     = "CrashLoopBackOff"
	ReasonOutOfMemory   = "OOMKilled"
	ReasonFailed        = "Error"
	ReasonProbe         = "Unhealthy"
	ReasonUnschedulable = "Unschedulable"
	ReasonUnboundClaim  = "UnboundClaim"
	ReasonConfig        = "CreateContainerConfigError"
	ReasonMount         = "FailedMount"
	ReasonRefused       = "FailedCreate"
	ReasonStuckPod      = "StuckPod"
	ReasonInitializing  = "Initializing"
	// ReasonUnexamined means that the pods or events could not be read.
	ReasonUnexamined = "Unexamined"
)

// IsCrash reports whether a container that is meant to keep running has ended.
func (c Cause) IsCrash() bool {
	return !c.Hook && (c.Reason == ReasonCrashLoop || c.Reason == ReasonOutOfMemory)
}

// String puts the cause on one line.
func (c Cause) String() string {
	return c.ResourceKey.String() + ": " + c.Reason + ": " + strings.Join(strings.Fields(c.Message), " ")
}
