"""What a site makes of its own exams: grades, prototype sets, refits, commissioning and trends."""
