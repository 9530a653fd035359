"""The role that receives images over DICOM."""
