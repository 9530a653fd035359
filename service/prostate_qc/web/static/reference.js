// Swagger UI. "Try it out" acts as the person who is signed in, unless "Authorize" is given a token.
document.documentElement.classList.add("dark-mode");

SwaggerUIBundle({
  url: "/openapi.json",
  dom_id: "#reference",
  deepLinking: true,
  validatorUrl: null, // or it would send our address to a site on the internet
  requestInterceptor(request) {
    request.headers["X-Requested-With"] = "prostate-qc";
    return request;
  },
});
