package model

// FileHealth is the health of an object that was read from a file.
type FileHealth struct {
	File string `json:"file"`
	ResourceKey
	Health  Health `json:"health"`
	Message string `json:"message"`
}
